#include "test/execution/support/Elementwise.h"

#include "test/execution/support/Reference.h"

#include <cmath>
#include <map>

namespace samp::test::reference {
namespace {

double maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return kNaN;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

const std::map<std::string, double (*)(double)> kExactUnary = {
    {"arith.negf", [](double x) { return -x; }},
    {"math.absf", [](double x) { return std::abs(x); }},
    {"math.floor", [](double x) { return std::floor(x); }},
    {"math.ceil", [](double x) { return std::ceil(x); }},
    {"math.trunc", [](double x) { return std::trunc(x); }},
    {"math.round", [](double x) { return std::round(x); }},
    {"math.roundeven", [](double x) { return std::nearbyint(x); }},
};

const std::map<std::string, double (*)(double)> kApproximateUnary = {
    {"math.sqrt", [](double x) { return std::sqrt(x); }},
    {"math.rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"math.expm1", [](double x) { return std::expm1(x); }},
    {"math.log10", [](double x) { return std::log10(x); }},
    {"math.log1p", [](double x) { return std::log1p(x); }},
    {"math.erf", [](double x) { return std::erf(x); }},

    {"math.exp", [](double x) { return std::exp(x); }},
    {"math.exp2", [](double x) { return std::exp2(x); }},
    {"math.log", [](double x) { return std::log(x); }},
    {"math.log2", [](double x) { return std::log2(x); }},
    {"math.tanh", [](double x) { return std::tanh(x); }},
};

const std::map<std::string, bool (*)(double)> kClassifiers = {
    {"math.isnan", [](double x) { return std::isnan(x); }},
    {"math.isinf", [](double x) { return std::isinf(x); }},
    {"math.isfinite", [](double x) { return std::isfinite(x); }},
};

const std::map<std::string, double (*)(double, double)> kOnFloats = {
    {"math.powf", [](double a, double b) { return std::pow(a, b); }},
    {"math.copysign", [](double a, double b) { return std::copysign(a, b); }},
    {"arith.maxnumf", [](double a, double b) { return std::fmax(a, b); }},
    {"arith.minnumf", [](double a, double b) { return std::fmin(a, b); }},
    {"arith.addf", [](double a, double b) { return a + b; }},
    {"arith.subf", [](double a, double b) { return a - b; }},
    {"arith.mulf", [](double a, double b) { return a * b; }},
    {"arith.divf", [](double a, double b) { return a / b; }},
    {"arith.maximumf", maximum},
    {"arith.minimumf", [](double a, double b) { return -maximum(-a, -b); }},
};

/// Unsigned where the op wraps around.
const std::map<std::string, std::function<uint64_t(int64_t, int64_t)>> kOnIntegers = {
    {"arith.addi", std::plus<uint64_t>()},
    {"arith.subi", std::minus<uint64_t>()},
    {"arith.muli", std::multiplies<uint64_t>()},
    {"arith.divsi", std::divides<int64_t>()},
    {"arith.remsi", std::modulus<int64_t>()},
    {"arith.shli", [](int64_t a, int64_t b) { return static_cast<uint64_t>(a) << b; }},
    {"arith.shrsi", [](int64_t a, int64_t b) { return a >> b; }},
    {"arith.andi", std::bit_and<int64_t>()},
    {"arith.ori", std::bit_or<int64_t>()},
    {"arith.xori", std::bit_xor<int64_t>()},
    {"arith.maxsi", [](int64_t a, int64_t b) { return std::max(a, b); }},
    {"arith.minsi", [](int64_t a, int64_t b) { return std::min(a, b); }},
};

const std::map<std::string, std::function<uint64_t(uint64_t, uint64_t)>> kOnUnsigned = {
    {"arith.divui", std::divides<uint64_t>()},
    {"arith.remui", std::modulus<uint64_t>()},
    {"arith.shrui", [](uint64_t a, uint64_t b) { return a >> b; }},
    {"arith.maxui", [](uint64_t a, uint64_t b) { return std::max(a, b); }},
    {"arith.minui", [](uint64_t a, uint64_t b) { return std::min(a, b); }},
};

const std::map<std::string, bool (*)(std::partial_ordering)> kPredicates = {
    {"oeq", std::is_eq},   {"une", std::is_neq}, {"olt", std::is_lt}, {"ogt", std::is_gt},
    {"oge", std::is_gteq}, {"eq", std::is_eq},   {"ne", std::is_neq}, {"slt", std::is_lt},
    {"sge", std::is_gteq}, {"sgt", std::is_gt},
};

template <class Bits>
Array tabulateBits(Array shape, Bits bits) {
  for (int64_t row = 0; row < shape.rows(); ++row)
    for (int64_t col = 0; col < shape.cols(); ++col)
      shape.setBits(row, col, bits(row, col));
  return shape;
}

} // namespace

Array apply(const std::string &op, const Array &x) {
  if (op == "math.absi")
    return tabulateBits(x, [&](int64_t row, int64_t col) { return std::abs(x.integer(row, col)); });
  if (kClassifiers.contains(op))
    return tabulateBits(x.like(Bool), [&](int64_t row, int64_t col) {
      return kClassifiers.at(op)(x.real(row, col));
    });
  const auto function = (isApproximate(op) ? kApproximateUnary : kExactUnary).at(op);
  return tabulate(x, [&](int64_t row, int64_t col) { return function(x.real(row, col)); });
}

Array apply(const std::string &op, const Array &a, const Array &b) {
  if (isFloat(a.dtype())) {
    const auto function = kOnFloats.at(op);
    return tabulate(
        a, [&](int64_t row, int64_t col) { return function(a.real(row, col), b.real(row, col)); });
  }
  if (kOnUnsigned.contains(op))
    return tabulateBits(a, [&](int64_t row, int64_t col) {
      return kOnUnsigned.at(op)(a.bits(row, col), b.bits(row, col));
    });
  const auto &function = kOnIntegers.at(op);
  return tabulateBits(a, [&](int64_t row, int64_t col) {
    return function(a.integer(row, col), b.integer(row, col));
  });
}

Array compare(const std::string &predicate, const Array &a, const Array &b) {
  const auto holds = kPredicates.at(predicate);
  return tabulateBits(a.like(Bool), [&](int64_t row, int64_t col) {
    return isFloat(a.dtype()) ? holds(a.real(row, col) <=> b.real(row, col))
                              : holds(a.integer(row, col) <=> b.integer(row, col));
  });
}

Array select(const Array &condition, const Array &a, const Array &b) {
  return tabulateBits(a, [&](int64_t row, int64_t col) {
    return (condition.integer(row, col) != 0 ? a : b).bits(row, col);
  });
}

bool isApproximate(const std::string &op) {
  return kApproximateUnary.contains(op) || op == "arith.divf" || op == "math.powf";
}

} // namespace samp::test::reference
