// name_kernel ADDRESS: names an address of the running kernel, from C++. Kernel addresses are hidden from most users.
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <symvault.h>

template <typename T> using owned = std::unique_ptr<T, void (*)(T *)>;

static void check(symv_error *failure)
{
	const owned<symv_error> error(failure, symv_error_destroy);
	if (error)
		throw std::runtime_error(symv_error_message(error.get()));
}

template <typename T, typename Create, typename... Arguments>
static owned<T> make(Create create, void (*destroy)(T *), Arguments... arguments)
{
	T *made = nullptr;
	check(create(arguments..., &made));
	return { made, destroy };
}

int main(int argc, char **argv)
try {
	if (argc != 2)
		throw std::runtime_error("usage: name_kernel ADDRESS");
	symv_capture_opts sources{};
	sources.size = sizeof(sources);
	sources.flags = SYMV_CAPTURE_LIVE_KERNEL;
	const auto store = make(symv_store_create, symv_store_destroy, nullptr);
	const auto kernel = make(symv_capture_create, symv_capture_destroy, store.get(), &sources);
	const auto batch = make(symv_batch_create, symv_batch_destroy, store.get(), nullptr);

	symv_query query{};
	query.address = std::stoull(argv[1], nullptr, 16);
	symv_location location;
	symv_locate(kernel.get(), &query, 1, &location);
	check(symv_symbolize(batch.get(), &location, 1));

	const symv_result &result = *symv_batch_result(batch.get(), 0);
	if (result.reason)
		std::cout << "no name: " << symv_reason_name(result.reason) << '\n';
	else
		std::cout << (result.symbol ? result.symbol : "??") << '+' << result.symbol_offset << ' '
			  << result.object << '\n';
	return 0;
} catch (const std::exception &problem) {
	std::cerr << problem.what() << '\n';
	return 1;
}
