#include "symbols/names.h"

#include <ctype.h>

#include "dwarf/variables/variables.h"
#include "symbols/agreement.h"
#include "symbols/demangle.h"
#include "symbols/function_bounds.h"
#include "symbols/go_names.h"
#include "symbols/spelling.h"
#include "symbols/symbol_table.h"
#include "symbols/twins.h"

enum {
	CODE_SYMBOL_BATCH = 128
};

struct names {
	atomic_size_t references;
	pthread_mutex_t lock;
	struct names_host host;
	struct elf *code;                  /* may be NULL */
	struct elf *main;                  /* the debug file, or else the code's */
	struct indexed_file indexed;       /* the main file's symbols and debug information */
	struct symbol_table *code_symbols; /* for what a separate debug file lacks, such as PLT stubs */
	struct function_bounds bounds;
	struct go_table go;
	struct agreement_check agreement;
	struct dwarf_globals globals;
	bool from_gold;
	bool may_be_folded;
};

struct symv_error *names_create(struct elf *code, struct elf *debug, const struct names_host *host, struct names **ret)
{
	auto_names struct names *names = calloc(1, sizeof(*names));
	if (!names) {
		if (host->release)
			host->release(host->context);
		return error_no_memory();
	}
	names->references = 1;
	names->host = *host;
	names->code = elf_ref(code);
	names->main = elf_ref(debug ?: code);
	names->bounds = function_bounds_of(code ?: debug);
	names->from_gold = elf_is_from_gold(names->main);
	go_table_of(code ?: debug, &names->go);
	TRY(symbol_table_create(names->main, code ?: debug, host->notices, &names->indexed.symbols));
	names->agreement = (struct agreement_check){
		.symbols = names->indexed.symbols,
		.bounds = &names->bounds,
		.keeps_discarded_offsets = elf_keeps_discarded_offsets(names->main),
	};
	names->may_be_folded = linker_may_fold(names->main);
	if (code && code != names->main)
		TRY(symbol_table_create(code, code, host->notices, &names->code_symbols));
	struct dwarf_options options = { names->main->name, host->notices, host->find, host->context };
	TRY(dwarf_create(names->main, &options, &names->indexed.dwarf));
	/* Then the symbols depend on the code's file too, which an index does not know of. */
	if (!names->main->debug_only || !elf_has_function_descriptors(names->main))
		names->indexed.slot = host->index;
	*ret = take_ptr(names);
	return NULL;
}

struct names *names_try_ref(struct names *names)
{
	size_t count = names->references;
	while (count && !atomic_compare_exchange_weak(&names->references, &count, count + 1))
		continue;
	return count ? names : NULL;
}

void names_destroy(struct names *names)
{
	if (!names || atomic_fetch_sub(&names->references, 1) > 1)
		return;
	agreement_check_release(&names->agreement);
	free(names->globals.by_address.items);
	indexed_file_release(&names->indexed);
	dwarf_destroy(names->indexed.dwarf);
	symbol_table_destroy(names->code_symbols);
	symbol_table_destroy(names->indexed.symbols);
	elf_unref(names->main);
	elf_unref(names->code);
	if (names->host.release)
		names->host.release(names->host.context);
	free(names);
}

/* A symbol without a size ends where the unwind table starts another function, even one that has lost its symbol. */
static void end_unsized_symbol(const struct names *names, elf_vaddr address, struct naming *naming)
{
	if (naming->symbol && !naming->symbol_size &&
	    function_start_after(&names->bounds, address.value - naming->symbol_offset) <= address.value)
		*naming = (struct naming){ .frames = naming->frames,
					   .frame_count = naming->frame_count,
					   .described = naming->described };
}

/* Stripped code has no names, but the unwind table still tells its functions apart. */
static void bound_nameless_function(const struct names *names, elf_vaddr address, struct naming *naming)
{
	uint64_t start = function_start_before(&names->bounds, address.value);
	uint64_t size = function_size_at(&names->bounds, start);
	if (address.value - start < size) {
		naming->symbol_offset = address.value - start;
		naming->symbol_size = size;
	}
}

/* A file and its debug file can have parted after linking, and the code's own symbols are those that moved with it. */
static struct symv_error *check_against_own(struct names *names, elf_vaddr address, const struct naming *own,
					    const struct naming *debug, bool *ret_agree)
{
	*ret_agree = !own->symbol_size || !debug->symbol_size;
	if (*ret_agree)
		return NULL;
	/* The debug file may know of a function inside another. */
	struct naming outer = { 0 };
	if (own->symbol_offset > debug->symbol_offset) {
		elf_vaddr start = { address.value - own->symbol_offset };
		TRY(symbol_table_name(names->indexed.symbols, &start, 1, &outer));
		debug = &outer;
	}
	*ret_agree = debug->symbol && debug->symbol_offset == (debug == &outer ? 0 : own->symbol_offset) &&
		     (naming_has_symbol_for(debug, own->symbol) || naming_has_symbol_for(own, debug->symbol) ||
		      is_internal_alias(own->symbol, debug->symbol));
	return NULL;
}

static struct symv_error *add_code_symbols(struct names *names, const elf_vaddr *addresses, size_t count,
					   struct naming *ret)
{
	for (size_t first = 0; first < count; first += CODE_SYMBOL_BATCH) {
		struct naming own[CODE_SYMBOL_BATCH];
		size_t size = MIN(count - first, CODE_SYMBOL_BATCH);
		memset(own, 0, size * sizeof(*own));
		TRY(symbol_table_name(names->code_symbols, addresses + first, size, own));
		for (size_t i = 0; i < size; i++) {
			struct naming *naming = &ret[first + i];
			if (!naming->symbol) {
				own[i].frames = naming->frames;
				own[i].frame_count = naming->frame_count;
				own[i].described = naming->described;
			}
			bool agree;
			TRY(check_against_own(names, addresses[first + i], &own[i], naming, &agree));
			if (!naming->symbol || !agree)
				*naming = own[i];
		}
	}
	return NULL;
}

static struct symv_error *rename_outermost(struct arena *arena, const char *function, struct naming *naming)
{
	struct symv_frame *frames = arena_copy(arena, naming->frames, naming->frame_count * sizeof(*frames));
	if (!frames)
		return error_no_memory();
	frames[naming->frame_count - 1].function = function;
	naming->frames = frames;
	return NULL;
}

static const char *outermost_of(const struct naming *naming)
{
	return naming->frame_count ? naming->frames[naming->frame_count - 1].function : NULL;
}

/* Neighbouring addresses are mostly in one function, and what is decided for a function holds for all of them. */
static bool same_function(const struct naming *a, const struct naming *b)
{
	return a->symbol == b->symbol && a->aliases == b->aliases && a->symbol_size == b->symbol_size &&
	       a->described.start == b->described.start && outermost_of(a) == outermost_of(b);
}

static struct symv_error *drop_what_moved(struct names *names, const elf_vaddr *addresses, size_t count,
					  struct arena *arena, struct naming *namings)
{
	struct naming judged = { 0 };
	enum agreement agreement = AGREEMENT_HOLDS;
	for (size_t i = 0; i < count; i++) {
		struct naming *naming = &namings[i];
		end_unsized_symbol(names, addresses[i], naming);
		if (!naming->frame_count)
			continue;
		if (!judged.frame_count || !same_function(&judged, naming)) {
			judged = *naming;
			TRY(agreement_of(&names->agreement, addresses[i], naming, &agreement));
		}
		if (agreement == AGREEMENT_RENAMED)
			TRY(rename_outermost(arena, naming->symbol, naming));
		if (agreement == AGREEMENT_MOVED) {
			naming->frames = NULL;
			naming->frame_count = 0;
			naming->twins = NULL;
		}
	}
	return NULL;
}

/* Unlike the name of an operator, a destructor or a template, it stands unchanged in a mangled name. */
static bool is_identifier(const char *name)
{
	while (isalnum((unsigned char)*name) || *name == '_')
		name++;
	return !*name;
}

/* The function that the outermost frame should show. */
static const char *outermost_function(const struct names *names, const struct naming *naming, const char *described)
{
	if (!described)
		return naming->symbol;
	if (looks_mangled(described) || !looks_mangled(naming->symbol))
		return described;
	/* Compilers leave out the linkage names of static functions, and all of them at -g1. */
	if ((!naming->alias_count && !names->from_gold) || strstr(naming->symbol, described))
		return naming->symbol;
	for (size_t i = 0; i < naming->alias_count; i++)
		if (strstr(naming->aliases[i], described))
			return naming->aliases[i];
	/* Gold drops the symbol of a static function that it folds, so this one is another function's. */
	return names->from_gold && is_identifier(described) ? described : naming->symbol;
}

/* Among folded functions that rank alike, the one whose lines are shown is also the symbol. */
static struct symv_error *prefer_described_alias(struct arena *arena, const char *function, struct naming *naming)
{
	for (size_t i = 0; i < naming->peer_count; i++) {
		if (strcmp(naming->aliases[i], function) != 0)
			continue;
		const char **aliases = arena_copy(arena, naming->aliases, naming->alias_count * sizeof(*aliases));
		if (!aliases)
			return error_no_memory();
		aliases[i] = naming->symbol;
		naming->symbol = naming->aliases[i];
		naming->symbol_file = NULL;
		naming->aliases = aliases;
		break;
	}
	return NULL;
}

static struct symv_error *merge(const struct names *names, struct arena *arena, struct naming *naming)
{
	if (!naming->symbol || !naming->frame_count)
		return NULL;
	size_t last = naming->frame_count - 1;
	const char *function = outermost_function(names, naming, naming->frames[last].function);
	TRY(prefer_described_alias(arena, function, naming));
	return function == naming->frames[last].function ? NULL : rename_outermost(arena, function, naming);
}

struct symv_error *names_lookup(struct names *names, const elf_vaddr *addresses, size_t count,
				const struct naming_request *request, struct naming *ret)
{
	hold_lock(&names->lock);
	TRY(indexed_file_name(&names->indexed, addresses, count, request, ret));
	if (names->code_symbols)
		TRY(add_code_symbols(names, addresses, count, ret));
	TRY(drop_what_moved(names, addresses, count, request->arena, ret));
	if (names->go.function_count)
		TRY(go_name(&names->go, addresses, count, request, ret));
	for (size_t i = 0; i < count; i++) {
		TRY(merge(names, request->arena, &ret[i]));
		if (!ret[i].symbol && !ret[i].frame_count)
			bound_nameless_function(names, addresses[i], &ret[i]);
		else if (i && same_function(&ret[i - 1], &ret[i]))
			ret[i].twins = ret[i - 1].twins;
		else if (!twins_list(&ret[i], names->may_be_folded, request->arena))
			return error_no_memory();
	}
	return NULL;
}

struct symv_error *names_callee(struct names *names, elf_vaddr call, const char **ret)
{
	hold_lock(&names->lock);
	*ret = NULL;
	return names->indexed.dwarf ? dwarf_callee(names->indexed.dwarf, call, ret) : NULL;
}

struct symv_error *names_source(struct names *names, elf_vaddr code, const char *path, struct dwarf_source *ret)
{
	hold_lock(&names->lock);
	return names->indexed.dwarf ? dwarf_source(names->indexed.dwarf, code, path, ret) : NULL;
}

struct symv_error *names_visit_variables(struct names *names, elf_vaddr address, enum symv_variable_kind kind,
					 symv_variable_visitor *visit, void *context)
{
	hold_lock(&names->lock);
	struct dwarf *dwarf = names->indexed.dwarf;
	return dwarf ? dwarf_visit_variables(dwarf, &names->globals, address, kind, visit, context) : NULL;
}

const struct elf *names_file_with_code(const struct names *names)
{
	return names->code ?: names->main->debug_only ? NULL : names->main;
}

static int compare_matches(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: strcmp(a->name, b->name);
}

static struct symv_error *collect_matches(struct names *names, struct span name, symbol_list *ret)
{
	hold_lock(&names->lock);
	TRY(symbol_table_find(names->indexed.symbols, name, ret));
	if (names->code_symbols)
		TRY(symbol_table_find(names->code_symbols, name, ret));
	return go_find(&names->go, name, ret);
}

struct symv_error *names_find(struct names *names, struct span name, name_match_visitor *visit, void *context)
{
	auto_array symbol_list matches = { 0 };
	TRY(collect_matches(names, name, &matches));
	array_sort(matches.items, matches.count, sizeof(*matches.items), compare_matches);
	for (size_t i = 0; i < matches.count; i++) {
		const struct symbol *symbol = &matches.items[i];
		if (i == 0 || symbol->start != symbol[-1].start)
			TRY(visit(context, &(struct name_match){ symbol->name, symbol->start,
								 symbol->sized ? symbol->end - symbol->start : 0 }));
	}
	return NULL;
}

struct symv_error *names_build_index(struct names *names, unsigned int threads, bool *ret)
{
	hold_lock(&names->lock);
	return indexed_file_ensure(&names->indexed, threads, ret);
}
