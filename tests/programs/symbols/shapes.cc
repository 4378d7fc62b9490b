// C++ with templates, lambdas and much inlining. It is looked at, never run.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#define KEPT __attribute__((noinline, used))

namespace geometry {
template <typename Number, int Sides> struct Polygon {
    std::vector<Number> lengths = std::vector<Number>(Sides);

    KEPT Number longest(Number least) {
        std::sort(lengths.begin(), lengths.end(), [](Number a, Number b) { return a > b; });
        return std::max(lengths[0], least);
    }

    KEPT bool operator<(const Polygon &other) const {
        return lengths < other.lengths;
    }
};
} // namespace geometry

namespace {
KEPT size_t count_words(char **words) {
    std::map<std::string, int> counts;
    while (*words != nullptr)
        counts[*words++]++;
    return counts.size();
}
} // namespace

int main(int argc, char **argv) {
    geometry::Polygon<double, 3> first, second;
    return static_cast<int>(first.longest(argc)) + (first < second) + (count_words(argv) > 1);
}
