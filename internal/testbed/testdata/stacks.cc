// stacks-cc MS: spends MS milliseconds in the C++ library, below 200 virtual calls.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <sstream>
#include <vector>

namespace shop {
volatile long sink;

struct Level {
	virtual void descend(int levels, long milliseconds);
};
Level *volatile level = new Level;

__attribute__((noinline)) void work()
{
	std::map<std::string, int> counts;
	for (int i = 0; i < 500; i++) {
		std::ostringstream text;
		text << i * 37 % 101 << ' ' << i / 7.0;
		counts[text.str()]++;
	}
	sink = counts.size();
}

void Level::descend(int levels, long milliseconds)
{
	if (levels > 1)
		level->descend(levels - 1, milliseconds);
	else
		for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
			work();
	sink = levels;
}
} // namespace shop

int main(int, char **arguments) { shop::level->descend(200, atol(arguments[1])); }
