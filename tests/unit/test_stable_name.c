#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "profile/query/stable_name.h"

static void assert_stable(const char *name, const char *expected)
{
	scoped(buffer_release) struct buffer out = { 0 };
	format_stable_name(&out, span_of_string(name));
	assert_string_equal(buffer_string(&out), expected);
}

static void drops_what_changes_between_builds(void **state)
{
	assert_stable("parse.isra.0.cold", "parse");
	assert_stable("parse.constprop.12.part.0", "parse");
	assert_stable("parse.__uniq.2301987.llvm.9A41BC", "parse");
	assert_stable("ns::parse(int) [clone .isra.0] [clone .cold]", "ns::parse(int)");
	assert_stable("app::parse::h0123456789abcdef", "app::parse");
	assert_stable("app::parse::h0123456789abcdef.llvm.77", "app::parse");
	assert_stable("<app[3c1c0a7f29e41b5d]::A as core[c1c0a7f29e41b5d]::B>::f", "<app::A as core::B>::f");
	assert_stable("bpf_prog_0123456789abcdef_filter", "filter");
}

static void keeps_what_tells_functions_apart(void **state)
{
	static const char *const names[] = {
		"",
		".cold",
		"main.main.func1.2",
		"main.part.Read",
		"runtime.add",
		"f(int (&) [16])",
		"operator[]",
		"f[abi:cxx11]()",
		"app::h0123",
		"bpf_prog_0123456789abcdef",
		"open[0123456789abc",
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_stable(names[i], names[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(drops_what_changes_between_builds),
		cmocka_unit_test(keeps_what_tells_functions_apart),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
