#include "kernel/describe.h"

#include "base/containers/sort.h"
#include "kernel/format/aliases.h"
#include "kernel/format/kallsyms.h"

static struct symv_error *emit_blob(struct event_sink *sink, object_id id, enum content_kind kind, struct blob *blob)
{
	return blob ? event_emit_content(sink, id, kind, blob) : NULL;
}

static struct symv_error *emit_mapping(struct event_sink *sink, uint64_t time_ns, struct event_mapping mapping,
				       described_code *ret)
{
	if (ret)
		*ret = mapping;
	if (mapping.size == 0)
		return NULL;
	return event_emit(sink, &(struct event){ .kind = EVENT_KERNEL_MAP, .time_ns = time_ns, .mapping = mapping });
}

/* The object, over its own base and size. */
static struct symv_error *emit_code(const struct description *to, const struct object_info *info, described_code *ret)
{
	struct event_mapping mapping = {
		.start = info->base,
		.size = info->size,
		.object = event_new_object_id(to->sink),
		.evidence = to->evidence,
	};
	TRY(event_emit_object(to->sink, mapping.object, info));
	return emit_mapping(to->sink, to->time_ns, mapping, ret);
}

struct symv_error *kernel_describe_aliases(struct event_sink *sink, const struct kernel_layout *layout)
{
	uint64_t target = layout->landmarks.entry_trampoline;
	for (size_t i = 0; target && i < layout->trampolines.count; i++)
		TRY(kernel_emit_alias(sink, layout->trampolines.items[i], KERNEL_PAGE_SIZE, target));
	return NULL;
}

struct symv_error *kernel_describe_core(struct event_sink *sink, const struct kernel_layout *layout,
					struct span build_id, enum symv_evidence evidence, described_code *ret)
{
	struct object_info info = {
		.kind = OBJECT_KERNEL,
		.build_id = build_id,
		.size = layout->core_size,
		.base = layout->core_base,
		.anchor = layout->anchor,
	};
	if (layout->core_lines && evidence == SYMV_EVIDENCE_CAPTURED)
		info.content_digest = blob_digest(layout->core_lines);
	struct event_mapping mapping = {
		.start = layout->core_base,
		.size = layout->core_size,
		.object = event_new_object_id(sink),
		.flags = MAPPING_PERMANENT,
		.evidence = evidence,
	};
	if (layout->restricted) {
		info.missed = SYMV_REASON_RESTRICTED;
		info.missed_detail = KERNEL_RESTRICTED_ADVICE;
		/* All that is known is that the kernel is in the upper half. */
		mapping.start = UINT64_C(1) << (layout->digits * 4 - 1);
		mapping.size = mapping.start - 1;
		mapping.offset.value = mapping.start;
	}
	TRY(event_emit_object(sink, mapping.object, &info));
	TRY(emit_blob(sink, mapping.object, CONTENT_SYMBOLS, layout->core_lines));
	TRY(emit_mapping(sink, 0, mapping, ret));
	return kernel_describe_aliases(sink, layout);
}

struct symv_error *kernel_describe_module(const struct description *to, const struct kernel_module *module,
					  described_code *ret)
{
	struct object_info info = {
		.kind = OBJECT_MODULE,
		.name = module->name,
		.build_id = module->build_id,
		.size = module->text_size,
		.base = module->base,
	};
	described_code described;
	TRY(emit_code(to, &info, &described));
	if (ret)
		*ret = described;
	TRY(emit_blob(to->sink, described.object, CONTENT_SYMBOLS, module->lines));
	return emit_blob(to->sink, described.object, CONTENT_SECTIONS, module->sections);
}

struct symv_error *kernel_describe_generated(const struct description *to, const struct generated_code *code,
					     described_code *ret)
{
	bool is_bpf = strcmp(code->owner, KALLSYMS_OWNER_BPF) == 0;
	struct object_info info = {
		.kind = is_bpf ? OBJECT_BPF : OBJECT_KERNEL_STUB,
		.name = code->name,
		.owner = is_bpf ? NULL : code->owner,
		.size = code->size,
		.base = code->start,
		.end_unwatched = to->end_unwatched,
	};
	described_code described;
	TRY(emit_code(to, &info, &described));
	if (ret)
		*ret = described;
	return emit_blob(to->sink, described.object, CONTENT_LINES, code->lines);
}

/* A table that was read while modules changed can list two of them over one range. */
static struct symv_error *mark_overlapping_modules(const struct description *to, const struct kernel_layout *layout)
{
	auto_array ARRAY(struct keyed) ranges = { 0 };
	for (size_t i = 0; i < layout->modules.count; i++) {
		const struct kernel_module *module = &layout->modules.items[i];
		if (module->text_size &&
		    !array_append(&ranges, (struct keyed){ module->base, module->base + module->text_size }))
			return error_no_memory();
	}
	if (!sort_keyed(ranges.items, ranges.count))
		return error_no_memory();
	uint64_t covered = 0;
	for (size_t i = 0; i < ranges.count; i++) {
		struct keyed range = ranges.items[i];
		if (range.key < covered) {
			struct object_info info = {
				.kind = OBJECT_MODULE,
				.name = "module",
				.base = range.key,
				.size = MIN(covered, range.value) - range.key,
				.missed = SYMV_REASON_AMBIGUOUS,
			};
			TRY(emit_code(to, &info, NULL));
		}
		covered = MAX(covered, range.value);
	}
	return NULL;
}

static struct symv_error *describe_all_generated(const struct description *to, const struct kernel_layout *layout)
{
	const struct generated_code *items = layout->generated.items;
	for (size_t i = 0; i < layout->generated.count; i++) {
		bool same_start = i > 0 && items[i].start && items[i].start == items[i - 1].start;
		if (same_start && strcmp(items[i].name, items[i - 1].name) == 0)
			continue;
		if (items[i].name[0] && !same_start) {
			TRY(kernel_describe_generated(to, &items[i], NULL));
		} else if (same_start) {
			struct object_info info = {
				.kind = OBJECT_BPF,
				.base = items[i].start,
				.size = items[i].size,
				.missed = SYMV_REASON_AMBIGUOUS,
			};
			TRY(emit_code(to, &info, NULL));
		}
	}
	return NULL;
}

struct symv_error *kernel_describe(const struct description *to, const struct kernel_layout *layout,
				   struct span build_id, enum symv_evidence core_evidence)
{
	TRY(kernel_describe_core(to->sink, layout, build_id, core_evidence, NULL));
	for (size_t i = 0; i < layout->modules.count; i++)
		TRY(kernel_describe_module(to, &layout->modules.items[i], NULL));
	TRY(mark_overlapping_modules(to, layout));
	return describe_all_generated(to, layout);
}
