// The functions of samp/ops.h. Their bodies are generated, and call what is here.
#include "runtime/launch/Errors.h"
#include "runtime/ops/Numbers.h"
#include "runtime/ops/OpTable.h"

namespace samp {
namespace {

/// For an output whose columns give an attribute: a bad one should be blamed on the tensor.
Status checkGivesAttribute(const ops::Op &op, std::string_view name, const TensorView &view,
                           int64_t leastCols) {
  if (view.rank == 2 && view.cols >= leastCols) [[likely]]
    return {};
  return guarded([&] {
    if (view.rank != 2)
      return invalid(op.name, ": ", name, ": expected rank 2, got rank ", view.rank);
    return invalid(op.name, ": ", name, ": expected ", leastCols, " or more columns, got ",
                   view.cols);
  });
}

/// The inputs of a call in the table's order, where numbers become views with a stride of zero.
class Inputs {
public:
  explicit Inputs(const ops::Op &op) : op_(op) {}

  template <class... Operands>
  Status run(std::initializer_list<TensorView> outputs, const ops::Attributes &attributes,
             const Launch &launch, const Operands &...operands) {
    ((add(operands), ++count_), ...);
    return hasNumbers_ ? runWithNumbers(outputs, attributes, launch)
                       : ops::run(op_, {views_.data(), count_}, outputs, attributes, launch);
  }

private:
  template <class T>
  void add(const std::optional<T> &operand) {
    if (operand)
      add(*operand);
  }
  void add(const TensorView &view) { views_[count_] = &view; }
  void add(const Scalar &number) {
    numbers_[count_] = &number;
    hasNumbers_ = true;
  }
  void add(const PerRow &operand) {
    if (const auto *view = std::get_if<TensorView>(&operand.value))
      add(*view);
    else
      add(*std::get_if<Scalar>(&operand.value));
  }

  /// A number has the rows and the device of the first tensor on its axis.
  [[nodiscard]] const TensorView &modelFor(const ops::Shape &shape,
                                           std::span<const TensorView> outputs) const {
    for (size_t i = 0; i < count_; ++i)
      if (views_[i] && op_.inputs[i].shape.axis == shape.axis)
        return *views_[i];
    for (size_t i = 0; i < outputs.size(); ++i)
      if (op_.outputs[i].shape.axis == shape.axis)
        return outputs[i];
    return outputs.front();
  }

  Status runWithNumbers(std::span<const TensorView> outputs, const ops::Attributes &attributes,
                        const Launch &launch) {
    return guarded([&]() -> Status {
      std::array<TensorView, ops::kMaxInputs> repeated;
      for (size_t i = 0; i < count_; ++i) {
        if (!numbers_[i])
          continue;
        const ops::InputSpec &spec = op_.inputs[i];
        const TensorView &model = modelFor(spec.shape, outputs);
        const Result<TensorView> view =
            ops::repeatNumber(op_.name, spec, *numbers_[i], (views_[0] ? *views_[0] : model).dtype,
                              model.device, model.rows);
        SAMP_TRY(view);
        repeated[i] = *view;
        views_[i] = &repeated[i];
      }
      return ops::run(op_, {views_.data(), count_}, outputs, attributes, launch);
    });
  }

  const ops::Op &op_;
  size_t count_ = 0;
  bool hasNumbers_ = false;
  std::array<const TensorView *, ops::kMaxInputs> views_{};
  std::array<const Scalar *, ops::kMaxInputs> numbers_{};
};

} // namespace

#include "runtime/ops/Ops.cpp.inc"

} // namespace samp
