// Every kind of name that a C++ function can have.
#include <algorithm>
#include <compare>
#include <coroutine>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#define KEEP __attribute__((used))

namespace shop {
struct Price {
  struct Cents {};
  long value;
#define UNARY(op) KEEP void operator op() {}
#define BINARY(op) KEEP void operator op(int) {}
  UNARY(+) UNARY(-) UNARY(*) UNARY(&) UNARY(~) UNARY(!) UNARY(++) UNARY(--) UNARY(()) UNARY(co_await)
  BINARY(+) BINARY(-) BINARY(*) BINARY(/) BINARY(%) BINARY(&) BINARY(|) BINARY(^) BINARY(<<) BINARY(>>)
  BINARY(+=) BINARY(-=) BINARY(*=) BINARY(/=) BINARY(%=) BINARY(&=) BINARY(|=) BINARY(^=) BINARY(<<=) BINARY(>>=)
  BINARY(=) BINARY(==) BINARY(!=) BINARY(<) BINARY(>) BINARY(<=) BINARY(>=) BINARY(<=>)
  BINARY(&&) BINARY(||) BINARY([]) BINARY(->*)
  KEEP void operator,(int) {}
  KEEP Price *operator->() { return this; }
  KEEP static void *operator new(size_t n) { return malloc(n); }
  KEEP static void *operator new[](size_t n) { return malloc(n); }
  KEEP static void operator delete(void *) {}
  KEEP static void operator delete[](void *) {}
};

template <class T> struct Box {
  struct Lid {};
  using Function = int (*)(Price, Box);
  using Member = long Price::*;
  using Method = void (Box::*)() const;
  using Array = int (&)[3];
#define CONVERT(type) operator type() const { throw 0; }
  CONVERT(bool) CONVERT(unsigned long) CONVERT(const char *) CONVERT(char8_t) CONVERT(char16_t) CONVERT(__int128)
  CONVERT(std::nullptr_t) CONVERT(Price) CONVERT(const Price &) CONVERT(Price::Cents &&) CONVERT(Lid) CONVERT(Box *)
  CONVERT(Box<T *>) CONVERT(T *) CONVERT(std::string) CONVERT(std::vector<T>) CONVERT(std::ostream &)
  CONVERT(Function) CONVERT(Member) CONVERT(Method) CONVERT(Array)
};
template struct Box<Price>;
template struct Box<std::map<int, Price>>;

struct Any {
  template <class T> operator T() const { throw 0; }
  template <class T> operator T *() const { throw 0; }
  template <class T, class U> operator std::pair<T, U>() const { throw 0; }
};
template Any::operator int() const;
template Any::operator Any *() const;
template Any::operator std::vector<Price>() const;
template Any::operator std::pair<int, Price>() const;

long operator""_eur(unsigned long long n) { return n; }
template <class T> bool operator<(Box<T>, Box<T>) { return true; }
template <class T> void operator<<(Box<T>, int) {}
template bool operator< <int>(Box<int>, Box<int>);
template void operator<< <int>(Box<int>, int);

// Thunks of each kind, and constructors that are inherited.
struct Item { Item(int) {} virtual ~Item() {} virtual Item *copy() { return this; } };
struct Taxed { virtual ~Taxed() {} virtual void tax(int) {} };
struct Book : Taxed, virtual Item { Book(); ~Book(); Book *copy() override; };
struct Toy : Item, Taxed { using Item::Item; void tax(int) override; };
Book::Book() : Item(1) {}
Book::~Book() {}
Book *Book::copy() { return new Book; }
void Toy::tax(int) { Toy(1); }

inline namespace v2 { struct [[gnu::abi_tag("tag")]] Tagged { Tagged(); ~Tagged(); std::string name(); }; }
Tagged::Tagged() {}
Tagged::~Tagged() {}
std::string Tagged::name() { return [] { return "name"; }(); }

namespace { KEEP void hidden() {} }
KEEP static void internal() {}
namespace größe { struct 価格 { ~価格(); }; 価格::~価格() {} void _пересчёт() {} }
void h0123456789abcdef() {} // Its name ends as a Rust name does.

extern thread_local std::string perThread;
thread_local std::string perThread = "a";
std::string &usePerThread() { return perThread; }
std::string global = "initialised before main";
inline auto variable = [](int n) { return n; };
template <class T> auto variableTemplate = [](T n) { return n; };
struct Members {
  int field = [] { return 1; }();
  int defaulted(int n = [] { return 2; }()) { return n; }
  struct { int unnamed() { return 3; } } member;
};

template <class T> requires std::integral<T> auto constrained(T n) -> decltype(n + sizeof(T)) { return [n] { return n; }(); }
template <class T> requires requires(T n) { typename std::decay_t<T>; { -n } noexcept -> std::integral; requires sizeof n > 1; }
int required(T) { return [] { return 0; }(); }
template <const long *P> int pointed() { return 0; }
extern const Price fixed{1};
template <class... T> auto folded(T... n) -> decltype((n + ...)) { return [=] { return (n + ...); }(); }
template <auto N, template <class> class C> int values() { return [] { return 0; }(); }

int local(int n, const std::string &) {
  struct Local {
    Local() {}
    ~Local() {}
    int get() const & { return [] { return 1; }(); }
    operator Local *() { return this; }
    operator Price() { return {}; }
  } l;
  Local *self = l;
  Price price = l;
  int (*pointer)(int) = [](int n) { return n; };
  auto generic = [](auto a, auto &&...) { return [a]<class T>(T b) { return a + b; }(1); };
  { struct Local { int get() { return 2; } }; n += Local().get(); }
  auto owner = [text = std::string()] {};
  auto copy = owner;
  return self->get() + price.value + pointer(n) + generic(1, 2.0) + variable(1) + variableTemplate<int>(1) + Members().defaulted() +
         Members().member.unnamed() + constrained(1) + required(1) + pointed<&fixed.value>() +
         folded(1, 2L) + values<-1, Box>() + values<&Price::value, Box>();
}

struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};
Task coroutine(int) { co_await std::suspend_always(); }

// The compiler makes a copy for each target.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default"))) int cloned(int n) { return n + 1; }
#endif

int library(std::vector<int> numbers) {
  std::ranges::sort(numbers, [](int a, int b) { return a > b; });
  std::variant<int, Price> either = 1;
  std::function<int()> call = [&] { return std::visit([](auto &&v) { return int(sizeof v); }, either); };
  auto shared = std::make_shared<std::tuple<int, std::string>>(1, "a");
  for (int n : numbers | std::views::filter([](int n) { return n % 2; }) | std::views::transform(std::negate()))
    return n + call();
  return std::apply([](auto n, auto &) { return n; }, *shared);
}
} // namespace shop

int main() { return [] { return 0; }(); }
