// Templates, lambdas and exceptions, mostly inlined.
#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop {
template <class Shelf> struct Cart {
  Shelf items;
  std::map<std::string, long> prices;
  std::unordered_map<long, std::string> names;

  __attribute__((noinline)) long total(int count, char **words) {
    for (int i = 0; i < count; i++) {
      items.push_back(words[i]);
      names[prices[words[i]] += i] = items.back() + "s";
    }
    std::stable_sort(items.begin(), items.end(), [&](auto &a, auto &b) { return prices.at(a) < prices.at(b); });
    return prices[items.front()];
  }
};
} // namespace shop

int main(int argc, char **argv) {
  return shop::Cart<std::vector<std::string>>().total(argc, argv) + shop::Cart<std::deque<std::string>>().total(argc, argv);
}
