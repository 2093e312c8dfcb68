// Results with `samp.overwrites`.
#include "test/execution/support/DeviceTest.h"

namespace samp::test {
namespace {

SAMP_DEVICE_SUITE(Overwrite, 1);

Result<Program> compileOver(int64_t cols, const std::string &body) {
  return Program::compile("!x = tensor<?x" + std::to_string(cols) +
                          "xf32>\nfunc.func @f(%x: !x) -> (!x {samp.overwrites = 0}) {\n" + body +
                          "\nreturn %y : !x }");
}

TEST_P(Overwrite, GivesWhatOtherMemoryGets) {
  for (const int64_t cols : {1, 37, 20001}) {
    const Program program = unwrap(compileOver(cols, "%y = samp.log_softmax %x : (!x) -> !x"));
    const Array x = logits(random, F32, 3, cols);
    const Array expected = on.run(program, {x}, {x})[0];
    for (const char *schedule : {"", "team=64,cluster=4"}) {
      const Array got = on.scheduled(schedule).run(
          {}, {x}, [&](Runner::Views, Runner::Views out, const Launch &launch) {
            return program.run(out, out, launch);
          })[0];
      EXPECT_TRUE(sameBits(got, expected)) << cols << " " << schedule;
    }
  }
}

TEST_P(Overwrite, AShiftedViewIsStillRefused) {
  const Program program = unwrap(compileOver(8, "%y = arith.negf %x : !x"));
  const Tensor memory = unwrap(Tensor::matrix(F32, on.device, 3, 8));
  std::array in{memory.view()}, out = in;
  in[0].rows = out[0].rows = 2;
  out[0].data = static_cast<float *>(out[0].data) + 8;
  EXPECT_NE(program.run(in, out).message().find("overlaps"), std::string::npos);
}

TEST_P(Overwrite, OtherColumnsMustNotBeRead) {
  for (const char *body : {R"(%ids = arith.fptosi %x : !x to tensor<?x64xi32>
                              %y = samp.gather %x, %ids : (!x, tensor<?x64xi32>) -> !x)",
                           R"(%first = samp.slice %x start = 0 cols = 1 : (!x) -> tensor<?x1xf32>
                              %each = samp.per_row %first : (tensor<?x1xf32>) -> !x
                              %y = arith.subf %x, %each : !x)"})
    EXPECT_NE(compileOver(64, body).status().message().find("cannot overwrite"), std::string::npos);
}

} // namespace
} // namespace samp::test
