#include "test/execution/support/Reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace samp::test::reference {
namespace {

std::vector<double> rowOf(const Array &x, int64_t row) {
  std::vector<double> values(x.cols());
  for (int64_t col = 0; col < x.cols(); ++col)
    values[col] = x.real(row, col);
  return values;
}

bool above(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

double highest(const std::vector<double> &values) {
  double best = -kInf;
  for (const double value : values)
    if (above(value, best))
      best = value;
  return best;
}

/// log(sum(exp(values - shift))), which is NaN unless `shift` is finite.
double shiftedLogSum(const std::vector<double> &values, double shift) {
  double total = 0;
  for (const double value : values)
    total += std::exp(value - shift);
  return std::log(total);
}

template <class Reduce>
Array reduceRows(const Array &x, DType type, Reduce reduce) {
  return tabulate(Array::vector(type, x.rows()),
                  [&](int64_t row, int64_t) { return reduce(rowOf(x, row), row); });
}

} // namespace

Selection topk(const Array &x, int64_t k, bool largest, DType indexType,
               const std::optional<Array> &lengths, const std::optional<Array> &starts) {
  Selection best{
      tabulate(Array::matrix(x.dtype(), x.rows(), k), [](int64_t, int64_t) { return -kInf; }),
      tabulate(Array::matrix(indexType, x.rows(), k), [](int64_t, int64_t) { return -1; })};
  for (int64_t row = 0; row < x.rows(); ++row) {
    const std::vector<double> values = rowOf(x, row);
    const auto ahead = [&](int a, int b) {
      return largest ? above(values[a], values[b]) : above(values[b], values[a]);
    };
    std::vector<int> order;
    const int64_t start = starts ? starts->integer(row) : 0;
    // Unsigned, since a start may be the lowest integer.
    for (int64_t col = std::max<int64_t>(start, 0); col < x.cols(); ++col)
      if (!lengths || std::cmp_less(static_cast<uint64_t>(col) - start, lengths->integer(row)))
        order.push_back(static_cast<int>(col));
    const int64_t found = std::min(k, std::ssize(order));
    std::partial_sort(order.begin(), order.begin() + found, order.end(),
                      [&](int a, int b) { return ahead(a, b) || (!ahead(b, a) && a < b); });
    for (int64_t place = 0; place < found; ++place) {
      best.values.setBits(row, place, x.bits(row, order[place]));
      best.indices.setBits(row, place, order[place]);
    }
  }
  return best;
}

Array argmax(const Array &x, DType indexType) {
  const Array first = topk(x, 1).indices;
  return tabulate(Array::vector(indexType, x.rows()),
                  [&](int64_t row, int64_t) { return first.real(row); });
}

Array countGe(const Array &x, const Array &y, DType countType) {
  return reduceRows(x, countType, [&](const std::vector<double> &values, int64_t row) {
    const double bound = y.real(row);
    return static_cast<double>(std::ranges::count_if(values, [&](double v) { return v >= bound; }));
  });
}

Array rejectGreedy(const Drafts &drafts, Array tokens) {
  const Array target = drafts.target.rank() == 2 ? argmax(drafts.target) : drafts.target;
  for (int64_t request = 0; request < tokens.rows(); ++request) {
    if (drafts.isGreedy && drafts.isGreedy->integer(request) == 0)
      continue;
    for (int64_t col = 0; col < tokens.cols(); ++col)
      tokens.setBits(request, col, -1);
    const auto segment = segmentOf(drafts.offsets, request, target.rows());
    if (!segment || segment->end - segment->start >= tokens.cols())
      continue;
    int64_t col = 0;
    bool accepted = true;
    for (int64_t token = segment->start; token < segment->end && accepted; ++token) {
      tokens.setBits(request, col++, target.integer(token));
      const int64_t draft = drafts.draft.integer(token);
      accepted = draft >= 0 && draft == target.integer(token);
    }
    if (accepted)
      tokens.setBits(request, col, drafts.bonus.integer(request));
  }
  return tokens;
}

Walks rejectTreeGreedy(const Trees &trees, int64_t maxDraft, DType type) {
  const int64_t size = trees.draft.cols();
  const Array padding = tabulate(Array::matrix(type, trees.draft.rows(), maxDraft + 1),
                                 [](int64_t, int64_t) { return -1; });
  Walks walks{padding, padding};
  for (int64_t row = 0; row < padding.rows(); ++row) {
    const auto childWith = [&](int64_t parent, int64_t token) -> int64_t {
      int64_t child = trees.firstChild.integer(row, parent);
      // A list with more entries than there are nodes has begun to repeat itself.
      for (int64_t seen = 0; seen < size && child >= 0 && child < size; ++seen) {
        if (trees.draft.integer(row, child) == token)
          return child;
        child = trees.nextSibling.integer(row, child);
      }
      return -1;
    };
    for (int64_t col = 0, node = 0; col <= maxDraft && node >= 0; ++col) {
      const int64_t token = trees.target.integer(row, node);
      walks.tokens.setBits(row, col, token);
      walks.nodes.setBits(row, col, node);
      node = childWith(node, token);
    }
  }
  return walks;
}

std::optional<Segment> segmentOf(const Array &offsets, int64_t request, int64_t tokens) {
  const int64_t start = request == 0 ? 0 : offsets.integer(request - 1);
  const int64_t end = offsets.integer(request);
  if (0 <= start && start <= end && end <= tokens)
    return Segment{start, end};
  return std::nullopt;
}

std::vector<std::vector<int64_t>> owners(const Array &offsets, int64_t tokens) {
  std::vector<std::vector<int64_t>> result(tokens);
  for (int64_t request = 0; request < offsets.rows(); ++request)
    if (const auto segment = segmentOf(offsets, request, tokens))
      for (int64_t token = segment->start; token < segment->end; ++token)
        result[token].push_back(request);
  return result;
}

Array expand(const Array &x, const Array &offsets, Array y) {
  const auto requests = owners(offsets, y.rows());
  for (int64_t token = 0; token < y.rows(); ++token)
    if (!requests[token].empty())
      y.setBits(token, 0, x.bits(requests[token].front()));
  return y;
}

Array logSumExp(const Array &x) {
  return reduceRows(x, F32, [](const std::vector<double> &values, int64_t) {
    const double shift = highest(values);
    return std::isfinite(shift) ? shift + shiftedLogSum(values, shift) : shift;
  });
}

Array logSoftmax(const Array &x) {
  Array y = x.like(F32);
  for (int64_t row = 0; row < x.rows(); ++row) {
    const std::vector<double> values = rowOf(x, row);
    const double shift = highest(values);
    const double logSum = shiftedLogSum(values, shift);
    for (int64_t col = 0; col < x.cols(); ++col)
      y.setReal(row, col, (values[col] - shift) - logSum);
  }
  return y;
}

Array gather(const Array &x, const Array &ids) {
  Array y = ids.like(x.dtype());
  for (int64_t row = 0; row < ids.rows(); ++row)
    for (int64_t col = 0; col < ids.cols(); ++col) {
      const int64_t id = ids.integer(row, col);
      if (id >= 0 && id < x.cols())
        y.setBits(row, col, x.bits(row, id));
      else
        y.setReal(row, col, isFloat(x.dtype()) ? kNaN : x.dtype() == Bool ? 0 : -1);
    }
  return y;
}

Logprobs gatherLogprobs(const Array &logits, const Array &tokens, int64_t k, bool normalize,
                        DType indexType) {
  const Array ids = concat(convert(tokens, I64), topk(logits, k).indices);
  return {convert(ids, indexType),
          gather(normalize ? logSoftmax(logits) : convert(logits, F32), ids),
          countGe(logits, gather(logits, tokens), indexType)};
}

Array sum(const Array &x) {
  if (isFloat(x.dtype()))
    return reduceRows(x, F32, [](const std::vector<double> &values, int64_t) {
      return std::accumulate(values.begin(), values.end(), 0.0);
    });
  Array y = Array::vector(x.dtype(), x.rows());
  for (int64_t row = 0; row < x.rows(); ++row) {
    uint64_t total = 0;
    for (int64_t col = 0; col < x.cols(); ++col)
      total += x.bits(row, col);
    y.setBits(row, 0, total);
  }
  return y;
}

Array max(const Array &x) {
  // Adding +0 turns -0 into +0.
  return reduceRows(x, x.dtype(), [](const std::vector<double> &values, int64_t) {
    return highest(values) + 0.0;
  });
}

Array softmaxMean(const Array &x, const Array &values) {
  return reduceRows(x, F32, [&](const std::vector<double> &scores, int64_t row) {
    const double shift = highest(scores);
    double mass = 0;
    double total = 0;
    for (int64_t col = 0; col < x.cols(); ++col) {
      if (scores[col] == -kInf)
        continue;
      const double weight = std::exp(scores[col] - shift);
      mass += weight;
      total += weight * values.real(row, col);
    }
    return total / mass;
  });
}

Array concat(const Array &left, const Array &right) {
  Array y = Array::matrix(left.dtype(), left.rows(), left.cols() + right.cols());
  for (int64_t row = 0; row < y.rows(); ++row)
    std::copy_n(right.rowData(row), right.rowBytes(),
                std::copy_n(left.rowData(row), left.rowBytes(), y.rowData(row)));
  return y;
}

Array slice(const Array &x, int64_t start, int64_t cols) {
  return gather(x, tabulate(Array::matrix(I64, x.rows(), cols),
                            [&](int64_t, int64_t col) { return start + col; }));
}

Array byGroups(const Array &x, int64_t groups, const std::function<Array(const Array &)> &each) {
  const int64_t size = x.cols() / groups;
  std::vector<Array> parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back(each(slice(x, group * size, size)));
  const int64_t k = parts[0].cols();
  Array y = Array::matrix(parts[0].dtype(), x.rows(), groups * k);
  for (int64_t row = 0; row < y.rows(); ++row)
    for (int64_t col = 0; col < y.cols(); ++col)
      y.setBits(row, col, parts[col / k].bits(row, col % k));
  return y;
}

Array tabulate(Array shape, const std::function<double(int64_t, int64_t)> &entry) {
  for (int64_t row = 0; row < shape.rows(); ++row)
    for (int64_t col = 0; col < shape.cols(); ++col)
      shape.setReal(row, col, entry(row, col));
  return shape;
}

Array convert(const Array &x, DType type) {
  Array y = x.like(type);
  for (int64_t row = 0; row < x.rows(); ++row)
    for (int64_t col = 0; col < x.cols(); ++col) {
      if (isFloat(type) || isFloat(x.dtype()))
        y.setReal(row, col, x.real(row, col));
      else
        y.setBits(row, col, x.integer(row, col));
    }
  return y;
}

} // namespace samp::test::reference
