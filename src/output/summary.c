#include "output/summary.h"

#include <inttypes.h>

#include "base/containers/intern.h"
#include "base/io/buffer.h"
#include "model/truncation.h"

struct unnamed_group {
	const char *object; /* NULL if unknown */
	enum symv_reason reason;
	bool kernel;
	bool guest;
	bool has_callers;
	bool is_in_perf_map;
	const struct jit_runtime *runtime; /* of generated code's process, if it has a known one */
	uint64_t frames;
};

/* What has snapshot evidence. */
enum unwatched_code {
	UNWATCHED_KERNEL = 1 << 0,
	UNWATCHED_PERF_MAP = 1 << 1,
	UNWATCHED_MAPPING = 1 << 2,
};

struct summary {
	summary_visitor *visit;
	void *context;
	struct buffer text;
	bool is_strict;
	bool is_of_captures;
	bool is_of_cores;
	bool is_shrunk;
	bool has_kernel_names;
	unsigned int unwatched; /* enum unwatched_code */
	uint64_t samples;
	uint64_t frames;
	uint64_t by_evidence[SYMV_EVIDENCE_FORCED + 1];
	uint64_t truncated[TRUNCATION_COUNT];
	struct intern_table group_keys;
	ARRAY(struct unnamed_group) groups;
};

static void summary_release(struct summary *summary)
{
	buffer_release(&summary->text);
	intern_release(&summary->group_keys);
	free(summary->groups.items);
}

/* NULL if there is none: a capture holds all that the kernel told. */
static const char *remedy_for_unknown_kernel_code(const struct summary *summary, const struct unnamed_group *group)
{
	bool has_table = summary->has_kernel_names && group->reason != SYMV_REASON_NO_OBJECT;
	if (summary->is_of_captures)
		return NULL;
	if (group->reason == SYMV_REASON_NO_SYMBOL)
		return "pass --vmlinux, or --with a capture taken beside the recording";
	if (span_is(span_of_string(group->object), "[kernel]"))
		return "pass --kallsyms from the recorded boot, --vmlinux or --with a capture";
	return has_table ? "code that came or went while recording needs --with a capture taken beside it"
			 : "pass --kallsyms from the recorded boot, or --with a capture taken beside it";
}

static bool is_path(const char *object)
{
	return object && object[0] == '/' && !span_starts_with(span_of_string(object), "/memfd:");
}

static const char *remedy_for_missing_file(const char *object)
{
	if (!is_path(object))
		return span_is(span_of_string(object), "[vdso]")
			       ? "it is found by its build ID on the recorded kernel, or in a capture given to --with"
			       : "if it is JIT code, have the JIT write a perf map";
	return "add the file with `symvault store add`, -e or --sysroot";
}

static const char *remedy_for_perf_map(const struct unnamed_group *group)
{
	if (group->reason == SYMV_REASON_UNVERIFIED)
		return "the map was written after them, when other code may have been there, so use `symvault record` "
		       "where it may read the process's memory, or take the names with --force";
	if (group->runtime && group->runtime->remedy_for_unlisted)
		return group->runtime->remedy_for_unlisted;
	return group->reason == SYMV_REASON_NO_SYMBOL ? "the JIT did not list that code"
						      : "the code was replaced around that time";
}

static const char *remedy_for_unnamed(const struct summary *summary, const struct unnamed_group *group)
{
	if (group->guest)
		return "they are a virtual machine's, so record inside it";
	if (span_is(span_of_string(group->object), PYTHON_OBJECT))
		return summary->is_of_cores ? NULL
					    : "Python's frames could not be copied exactly there, as in a short wait, "
					      "or without root on a busy CPU";
	if (group->is_in_perf_map &&
	    (group->reason == SYMV_REASON_NO_SYMBOL || group->reason == SYMV_REASON_CODE_CHANGED ||
	     (group->reason == SYMV_REASON_UNVERIFIED && !summary->is_strict)))
		return remedy_for_perf_map(group);
	if (group->runtime && !group->is_in_perf_map)
		return group->runtime->remedy_without_map;
	/* The remedies for these are ways to record. */
	if (summary->is_of_cores && (!group->object || group->object[0] != '/'))
		return NULL;
	switch (group->reason) {
	case SYMV_REASON_UNMAPPED:
		if (group->kernel)
			return remedy_for_unknown_kernel_code(summary, group);
		return group->has_callers ? "walking code without frame pointers yields such addresses, so record with "
					    "--call-graph dwarf"
					  : NULL;
	case SYMV_REASON_NO_PROCESS:
	case SYMV_REASON_OUTSIDE_CAPTURE:
		return "pass --with a capture that covers the process and the whole recording";
	case SYMV_REASON_EVENTS_LOST:
		return "record again at a lower frequency, or on a less busy machine";
	case SYMV_REASON_AMBIGUOUS:
		return summary->is_of_captures ? "different code had these addresses around that time"
					       : "different code had these addresses, and `symvault record` would tell "
						 "it apart by time";
	case SYMV_REASON_NO_OBJECT:
		return group->kernel ? remedy_for_unknown_kernel_code(summary, group)
				     : remedy_for_missing_file(group->object);
	case SYMV_REASON_ID_MISMATCH:
		return group->kernel
			       ? "the symbols found are of another build, so pass the recorded boot's --kallsyms"
			       : "the file found is another build, so add the recorded one with `symvault store add`";
	case SYMV_REASON_UNVERIFIED:
		if (summary->is_strict)
			return "--strict withholds names on snapshot evidence, and a report without it says what else "
			       "is missing";
		if (span_is(span_of_string(group->object), "[bpf]"))
			return "the program may have been unloaded unseen, so record with -a, or take its name with "
			       "--force";
		return group->kernel ? "nothing ties the symbols to the recording, so pass that boot's whole --kallsyms"
				     : "nothing ties the file at that path to the recording, so if it is the right "
				       "one, name it with -e, or take all such files with --force";
	case SYMV_REASON_NO_SYMBOL:
		return group->kernel ? remedy_for_unknown_kernel_code(summary, group)
				     : "install its debug symbols, pass --debug-dir or set DEBUGINFOD_URLS";
	case SYMV_REASON_RESTRICTED:
		return "kernel addresses were hidden, so record as root with kernel.kptr_restrict below 2";
	case SYMV_REASON_CLOCK_MISMATCH:
		return "record on CLOCK_MONOTONIC, with `perf record -k mono` or `trace-cmd record -C mono`";
	case SYMV_REASON_CODE_CHANGED:
		return "the code was rewritten or replaced where it ran, so no file or perf map can name it";
	case SYMV_REASON_CORRUPT:
		return "add an intact copy with `symvault store add`";
	default:
		return NULL;
	}
}

static enum unwatched_code unwatched_code_of(const struct profile_location *location)
{
	if (location->result->flags & SYMV_RESULT_KERNEL)
		return UNWATCHED_KERNEL;
	return location->is_in_perf_map ? UNWATCHED_PERF_MAP : UNWATCHED_MAPPING;
}

static const char *remedy_for_snapshots(const struct summary *summary)
{
	if (summary->unwatched & UNWATCHED_KERNEL)
		return "--strict leaves them unnamed, and `symvault record` as root watches modules and BPF";
	if (summary->unwatched & UNWATCHED_MAPPING && !summary->is_of_captures)
		return "--strict leaves them unnamed, and a capture that is recorded beside and given to --with has "
		       "every change of mappings";
	if (summary->unwatched & UNWATCHED_PERF_MAP)
		return "--strict leaves them unnamed, and a jitdump has the times that a JIT's perf map lacks";
	return "--strict leaves them unnamed";
}

/* In anonymous memory or a memfd, or in a file that is not ELF, as .NET's compiled assemblies are not. */
static bool may_be_generated(const struct profile_location *location)
{
	const struct symv_result *result = location->result;
	if (location->kind != FRAME_USER || span_is(span_of_string(result->object), "[vdso]"))
		return false;
	return location->is_in_perf_map || result->reason == SYMV_REASON_UNSUPPORTED ||
	       (result->reason == SYMV_REASON_NO_OBJECT &&
		(!is_path(result->object) || span_ends_with(span_of_string(result->object), ".dll")));
}

/* What the stacks say of one location. */
struct location_use {
	uint64_t frames;
	const struct jit_runtime *runtime;
};

static struct symv_error *count_unnamed(struct summary *summary, const struct profile_location *location,
					struct location_use use)
{
	const struct symv_result *result = location->result;
	struct unnamed_group group = {
		.object = result->object,
		.reason = result->reason,
		.kernel = frame_kind_is_kernel(location->kind) || result->flags & SYMV_RESULT_KERNEL,
		.guest = frame_kind_is_guest(location->kind),
		.is_in_perf_map = location->is_in_perf_map,
		.runtime = may_be_generated(location) ? use.runtime : NULL,
	};
	const uintptr_t kind[] = { group.reason, group.kernel, group.guest, (uintptr_t)group.runtime };
	struct buffer *key = &summary->text;
	key->size = 0;
	buffer_append(key, span_of(kind, sizeof(kind)));
	buffer_append(key, span_of_string(group.object));
	uint32_t number = key->failed ? INTERN_NONE : intern(&summary->group_keys, buffer_span(key));
	key->size = 0;
	if (number == INTERN_NONE || (number == summary->groups.count && !array_append(&summary->groups, group)))
		return error_no_memory();
	summary->groups.items[number].frames += use.frames;
	summary->groups.items[number].has_callers |= location->is_return;
	return NULL;
}

static struct symv_error *count_profile(struct summary *summary, const struct profile *profile)
{
	auto_free struct location_use *uses = calloc(profile->location_count + 1, sizeof(*uses));
	if (!uses)
		return error_no_memory();
	for (size_t i = 0; i < profile->count_count; i++) {
		const struct profile_stack *stack = &profile->stacks[profile->counts[i].stack];
		uint64_t samples = profile->counts[i].samples;
		summary->samples += samples;
		if (stack->truncated)
			summary->truncated[stack->truncation < TRUNCATION_COUNT ? stack->truncation : 0] += samples;
		const struct jit_runtime *runtime = profile_process_of(profile, profile->counts[i].thread)->runtime;
		for (size_t j = 0; j < stack->depth; j++) {
			uses[stack->locations[j]].frames += samples;
			uses[stack->locations[j]].runtime = runtime;
		}
	}
	for (size_t i = 0; i < profile->location_count; i++) {
		const struct symv_result *result = profile->locations[i].result;
		summary->frames += uses[i].frames;
		summary->has_kernel_names |= result->frame_count && result->flags & SYMV_RESULT_KERNEL;
		if (result->frame_count && result->evidence == SYMV_EVIDENCE_SNAPSHOT)
			summary->unwatched |= unwatched_code_of(&profile->locations[i]);
		if (result->frame_count)
			summary->by_evidence[result->evidence] += uses[i].frames;
		else if (uses[i].frames && !span_is(span_of_string(result->object), SKIPPED_NATIVE_OBJECT))
			TRY(count_unnamed(summary, &profile->locations[i], uses[i]));
	}
	return NULL;
}

/* "12 of 300 frames (4.0%) " */
static void begin_finding(struct summary *summary, uint64_t part, uint64_t whole, const char *things)
{
	buffer_printf(&summary->text, "%" PRIu64 " of %" PRIu64 " %s (%.1f%%) ", part, whole, things,
		      100 * (double)part / (double)whole);
}

static void end_finding(struct summary *summary, const char *remedy)
{
	summary->visit(summary->context, buffer_string(&summary->text), remedy);
	summary->text.size = 0;
}

static int compare_groups(const void *a, const void *b)
{
	const struct unnamed_group *x = a;
	const struct unnamed_group *y = b;
	if (x->frames != y->frames)
		return COMPARE(y->frames, x->frames);
	int order = strcmp(x->object ? x->object : "", y->object ? y->object : "");
	return order ? order : COMPARE(x->reason, y->reason);
}

static void tell_unnamed(struct summary *summary, size_t group_limit)
{
	array_sort(summary->groups.items, summary->groups.count, sizeof(struct unnamed_group), compare_groups);
	uint64_t others = 0;
	for (size_t i = 0; i < summary->groups.count; i++) {
		const struct unnamed_group *group = &summary->groups.items[i];
		if (i >= group_limit) {
			others += group->frames;
			continue;
		}
		const char *nowhere = group->kernel ? "the kernel" : "user space";
		begin_finding(summary, group->frames, summary->frames, "frames");
		buffer_printf(&summary->text, "unnamed in %s: %s", group->object ? group->object : nowhere,
			      symv_reason_name(group->reason));
		end_finding(summary, remedy_for_unnamed(summary, group));
	}
	if (others) {
		begin_finding(summary, others, summary->frames, "frames");
		buffer_printf(&summary->text, "unnamed in %zu more places", summary->groups.count - group_limit);
		end_finding(summary, "--format html lists them all");
	}
}

static void tell_evidence(struct summary *summary, enum symv_evidence evidence, const char *meaning, const char *remedy)
{
	if (summary->by_evidence[evidence] == 0)
		return;
	begin_finding(summary, summary->by_evidence[evidence], summary->frames, "frames");
	buffer_printf(&summary->text, "named on %s evidence, %s", symv_evidence_name(evidence), meaning);
	end_finding(summary, remedy);
}

struct symv_error *summary_visit(const struct profile *profile, size_t group_limit, summary_visitor *visit,
				 void *context)
{
	scoped(summary_release) struct summary summary = {
		.visit = visit, .context = context, .is_strict = profile->is_strict, .is_of_captures = true
	};
	for (size_t i = 0; i < profile->recording_count; i++)
		summary.is_of_captures &= profile->recordings[i]->format == RECORDING_CAPTURE;
	summary.is_of_cores = profile->recording_count && profile->recordings[0]->format == RECORDING_CORE;
	summary.is_shrunk = profile->recording_count && profile->recordings[0]->is_shrunk;
	TRY(count_profile(&summary, profile));
	for (size_t i = 0; i < profile->note_count; i++)
		visit(context, profile->notes[i], NULL);
	if (summary.is_shrunk && summary.groups.count)
		visit(context, "the capture is shrunk, so its names are final",
		      "follow the remedies below when you shrink the original");
	tell_unnamed(&summary, group_limit);
	tell_evidence(&summary, SYMV_EVIDENCE_SNAPSHOT, "with changes unwatched", remedy_for_snapshots(&summary));
	tell_evidence(&summary, SYMV_EVIDENCE_FORCED, "which may be wrong", "without --force they stay unnamed");
	for (enum truncation why = 0; why < TRUNCATION_COUNT; why++) {
		if (summary.truncated[why] == 0)
			continue;
		begin_finding(&summary, summary.truncated[why], summary.samples, "stacks");
		buffer_printf(&summary.text, "truncated %s", truncation_advice(why).cause);
		end_finding(&summary, truncation_advice(why).remedy);
	}
	if (profile->lost_samples) {
		buffer_printf(&summary.text, "%" PRIu64 " samples were lost while recording", profile->lost_samples);
		end_finding(&summary, "record at a lower frequency, or copy less of the stack");
	}
	return buffer_check(&summary.text);
}
