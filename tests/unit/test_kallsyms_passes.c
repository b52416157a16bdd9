/* Joining raced reads of kallsyms, against a model of how the kernel counts through its lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernel/live/generated_lines.h"
#include "kernel/live/module_table.h"

#define STABLE_MODULES 3
#define LINES_PER_MODULE 150
#define TRANSIENT_LINES 14
#define LINES_PER_READ 20

/* Module zero comes and goes, at the head of the list. */
struct kernel {
	bool transient_loaded;
	uint64_t changes;
};

static bool append_line(const struct kernel *kernel, size_t position, struct buffer *out)
{
	size_t number = position + (kernel->transient_loaded ? 0 : TRANSIENT_LINES);
	size_t module = number < TRANSIENT_LINES ? 0 : 1 + (number - TRANSIENT_LINES) / LINES_PER_MODULE;
	if (module > STABLE_MODULES)
		return false;
	buffer_printf(out, "ffffffffc%07zx t symbol_%zu\t[module_%zu]\n", number * 16, number, module);
	return true;
}

static void add_list(const struct kernel *kernel, struct kallsyms_pass *pass)
{
	struct module_list list = { .uevent_count = kernel->changes };
	for (size_t module = !kernel->transient_loaded; module <= STABLE_MODULES; module++)
		buffer_printf(&list.text, "module_%zu 4096 0 - Live 0xffffffffc0000000\n", module);
	assert_null(module_list_parse(&list));
	assert_true(array_append(&pass->lists, list));
}

/* Before each line the transient module comes or goes with a chance of one in `calm`. */
static struct kallsyms_pass read_modules(struct kernel *kernel, int calm, unsigned int *seed)
{
	struct kallsyms_pass pass = { 0 };
	struct buffer text = { 0 };
	buffer_text(&text, "ffffffff81000000 T _text\n");
	pass.tail = text.size;
	add_list(kernel, &pass);
	size_t position = 0;
	for (bool more = true; more;) {
		uint64_t changes = kernel->changes;
		for (int i = rand_r(seed) % LINES_PER_READ; more && i >= 0; i--) {
			if (rand_r(seed) % calm == 0)
				*kernel = (struct kernel){ !kernel->transient_loaded, kernel->changes + 1 };
			more = append_line(kernel, position++, &text);
		}
		struct stretch stretch = { text.size, changes == kernel->changes, pass.lists.count - 1 };
		if (stretch.quiet && pass.stretches.count && pass.stretches.items[pass.stretches.count - 1].quiet)
			pass.stretches.count--;
		assert_true(array_append(&pass.stretches, stretch));
		if (!stretch.quiet)
			add_list(kernel, &pass);
	}
	assert_null(blob_from_buffer(&text, &pass.text));
	assert_null(kallsyms_pass_divide(&pass));
	return pass;
}

static void a_whole_table_is_the_modules_own(void **state)
{
	scoped(buffer_release) struct buffer expected = { 0 };
	for (size_t i = 0; i < LINES_PER_MODULE; i++)
		append_line(&(struct kernel){ 0 }, LINES_PER_MODULE + i, &expected);
	unsigned int seed = 1;
	int whole = 0, joined = 0;
	for (int round = 0; round < 300; round++) {
		struct kernel kernel = { 0 };
		scoped(module_table_release) struct module_table table = { 0 };
		for (int passes = 0; passes < 8 && !table.whole; passes++) {
			scoped(kallsyms_pass_release) struct kallsyms_pass pass = read_modules(&kernel, 60, &seed);
			assert_null(module_table_add_pass(&table, span_of_string("module_2"), 0, &pass));
		}
		if (table.whole)
			assert_true(span_equal(buffer_span(&table.lines), buffer_span(&expected)));
		whole += table.whole;
		joined += table.whole && table.pieces.count;
	}
	/* Only one pass in twelve reads the module undisturbed. */
	assert_in_range(whole, 290, 300);
	assert_in_range(joined, 100, 300);
}

static struct kallsyms_pass quiet_pass(const char *modules, const char *tail)
{
	struct kallsyms_pass pass = { .tail = 1 };
	struct module_list list = { 0 };
	struct buffer text = { 0 };
	buffer_text(&list.text, modules);
	buffer_printf(&text, "\n%s", tail);
	assert_null(module_list_parse(&list));
	assert_true(array_append(&pass.lists, list));
	assert_true(array_append(&pass.stretches, (struct stretch){ text.size, true }));
	assert_null(blob_from_buffer(&text, &pass.text));
	assert_null(kallsyms_pass_divide(&pass));
	return pass;
}

static void init_functions_that_ftrace_remembers_are_no_table(void **state)
{
	scoped(kallsyms_pass_release) struct kallsyms_pass pass =
		quiet_pass("new 4096 0 - Live 0xffffffffc0002000\nbare 4096 0 - Live 0xffffffffc0004000\n"
			   "old 4096 0 - Live 0xffffffffc0001000\n",
			   "ffffffffc0002000 T exported\t[new]\nffffffffc0001000 t work\t[old]\n"
			   "ffffffffc0009000 T new_init\t[new]\n");
	scoped(module_table_release) struct module_table table = { 0 };
	assert_null(module_table_add_pass(&table, span_of_string("new"), 0, &pass));
	assert_string_equal(buffer_string(&table.lines), "ffffffffc0002000 T exported\t[new]\n");
	assert_int_equal(pass.generated_lines.count, 1);

	scoped(module_table_release) struct module_table bare = { 0 };
	assert_null(module_table_add_pass(&bare, span_of_string("bare"), 0, &pass));
	assert_true(bare.whole);
	scoped(module_table_release) struct module_table other_load = { 0 };
	assert_null(module_table_add_pass(&other_load, span_of_string("new"), 7, &pass));
	assert_false(other_load.whole);
}

static enum code_history history_by_name(const void *context, const struct kallsyms_line *line)
{
	if (span_is(line->name, "stayed"))
		return CODE_HISTORY_STAYED;
	return span_is(line->name, "came")   ? CODE_HISTORY_CAME
	       : span_is(line->name, "went") ? CODE_HISTORY_WENT
					     : CODE_HISTORY_UNKNOWN;
}

/* The pass that is found to have missed nothing, or zero. */
static unsigned int whole_pass(enum generated_list list, const char *first, const char *second)
{
	scoped(generated_lines_release) struct generated_lines generated = { 0 };
	for (const char *tail = first; tail; tail = tail == first ? second : NULL) {
		scoped(kallsyms_pass_release) struct kallsyms_pass pass = quiet_pass("", tail);
		assert_null(generated_lines_add_pass(&generated, &pass, history_by_name, NULL));
	}
	return generated.whole_pass[list];
}

#define BPF(digit, name) "ffffffffc000" digit "000 t " name "\t[bpf]\n"
#define FTRACE(digit, name) "ffffffffc000" digit "000 t " name "\t[__builtin__ftrace]\n"

static void a_list_is_whole_if_all_that_it_had_outlived_the_pass(void **state)
{
	assert_int_equal(whole_pass(GENERATED_BPF, "", NULL), 1);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "stayed") BPF("2", "came") BPF("3", "went"), NULL), 1);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "went") BPF("2", "came"), NULL), 0);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "went") BPF("2", "stayed"), BPF("2", "stayed")), 2);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "a"), NULL), 0);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "a"), BPF("1", "a") BPF("2", "b")), 1);
	assert_int_equal(whole_pass(GENERATED_BPF, BPF("1", "a") BPF("2", "b"), BPF("2", "b")), 0);
	assert_int_equal(whole_pass(GENERATED_BPF, FTRACE("1", "went") BPF("2", "stayed"), NULL), 1);
	/* This list grows at its head. */
	assert_int_equal(whole_pass(GENERATED_FTRACE, FTRACE("1", "came") FTRACE("2", "stayed"), NULL), 0);
	assert_int_equal(whole_pass(GENERATED_FTRACE, FTRACE("1", "stayed") FTRACE("1", "stayed"), NULL), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_table_is_the_modules_own),
		cmocka_unit_test(init_functions_that_ftrace_remembers_are_no_table),
		cmocka_unit_test(a_list_is_whole_if_all_that_it_had_outlived_the_pass),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
