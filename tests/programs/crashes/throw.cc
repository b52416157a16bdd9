// Dies of an exception that nothing catches, below templates and lambdas, while another thread waits.
#include <algorithm>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

namespace shop
{
template <typename Item> struct Shelf {
	std::vector<Item> items;

	__attribute__((noinline)) void sort()
	{
		std::sort(items.begin(), items.end(), [](const Item &a, const Item &b) {
			if (a == 7)
				throw std::runtime_error("seven");
			return a < b;
		});
	}
};
} // namespace shop

int main(int argc, char **)
{
	std::promise<void> never;
	std::thread([&] { never.get_future().wait(); }).detach();
	std::this_thread::sleep_for(std::chrono::milliseconds(50));
	shop::Shelf<int> shelf{ { 3, 9, 6 + argc, 1 } };
	shelf.sort();
	return shelf.items[0];
}
