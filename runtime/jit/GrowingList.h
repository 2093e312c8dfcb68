// A list that only grows, so that nobody needs a lock.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace samp::jit {

template <class T>
class GrowingList {
public:
  GrowingList() = default;
  GrowingList(const GrowingList &) = delete;
  GrowingList &operator=(const GrowingList &) = delete;
  ~GrowingList() {
    for (Node *node = head_.load(); node;)
      delete std::exchange(node, node->next);
  }

  template <class Matches>
  T *find(const Matches &matches) const {
    for (Node *node = head_.load(std::memory_order_acquire); node; node = node->next)
      if (matches(node->item))
        return &node->item;
    return nullptr;
  }

  /// The item that matches: `item`, unless another thread was first to add one.
  template <class Matches>
  T &findOrAdd(const Matches &matches, T item) {
    std::unique_ptr<Node> node(new Node{std::move(item), head_.load()});
    do {
      if (T *found = find(matches))
        return *found;
    } while (!head_.compare_exchange_weak(node->next, node.get()));
    return node.release()->item;
  }

private:
  struct Node {
    T item;
    Node *next;
  };

  std::atomic<Node *> head_ = nullptr;
};

} // namespace samp::jit
