// Counts the last digits of primes, with C++20's ranges and concepts. primes.rs and primes.go do the same.
#include <algorithm>
#include <concepts>
#include <cstdio>
#include <ctime>
#include <map>
#include <ranges>
#include <string>
#include <vector>

template <std::integral T> static bool is_prime(T number)
{
	auto divisors = std::views::iota(T{ 2 }) | std::views::take_while([=](T d) { return d * d <= number; });
	return std::ranges::none_of(divisors, [=](T d) { return number % d == 0; });
}

template <auto Limit>
requires(Limit > 2) [[gnu::noinline]] static std::vector<std::string> primes()
{
	std::vector<std::string> found;
	for (auto text : std::views::iota(2, Limit) | std::views::filter(is_prime<int>) |
				 std::views::transform([](int number) { return std::to_string(number); }))
		found.push_back(text);
	std::ranges::sort(found, std::ranges::greater{});
	return found;
}

int main()
{
	std::map<char, long> counts;
	while (std::clock() < CLOCKS_PER_SEC / 4) {
		for (const auto &text : primes<20000>())
			counts[text.back()]++;
		// For samples in the vDSO.
		for (int i = 0; i < 5000; i++) {
			std::timespec now;
			std::timespec_get(&now, TIME_UTC);
		}
	}
	std::printf("%zu\n", counts.size());
}
