#include "compiler/Split.h"

#include "compiler/Isolation.h"
#include "compiler/Pipeline.h"
#include "compiler/Session.h"
#include "compiler/samp/shard/Stages.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {

Result<Split> split(std::string_view text, const Module::Options &options,
                    const Sharding &sharding) {
  return isolated([&]() -> Result<Split> {
    Session session(Session::Text::FromUser);
    Status status = session.parseProgram(text, options.sourceName, options.function);
    if (status.ok())
      status = session.run([](auto &passes) { addDecomposition(passes, /*forShards=*/true); });
    if (!status.ok())
      return status;
    func::FuncOp function = *session.module().getOps<func::FuncOp>().begin();
    if (status = Layout::check(function, sharding); !status.ok())
      return status;
    function.getContext()->loadDialect<math::MathDialect>();
    std::optional<Split> result = splitIntoStages(function, sharding);
    if (!result)
      return session.error();
    if (result->exchange == Split::Exchange::States)
      result->text = session.print();
    return *std::move(result);
  });
}

} // namespace samp::compiler
