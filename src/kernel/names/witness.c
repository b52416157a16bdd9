#include "kernel/names/witness.h"

#include "base/containers/search.h"
#include "identity/identity.h"
#include "kernel/live/files.h"
#include "resolve/capture.h"

void kernel_witness_release(struct kernel_witness *witness)
{
	kernel_listing_destroy(take_ptr(witness->running));
}

bool kernel_listing_has_code(const struct kernel_listing *table, const struct object_info *code)
{
	const struct generated_code *items = table->layout.generated.items;
	size_t end = partition_point(i, 0, table->layout.generated.count, items[i].start <= code->base);
	for (; end && items[end - 1].start == code->base; end--)
		if (strcmp(items[end - 1].name, code->name) == 0)
			return true;
	return false;
}

/* perf copies its own tables before it records, so only one that the user names can be later. */
static bool is_later(const struct symv_capture *capture, const struct kernel_listing *table)
{
	struct stat listed, recorded;
	if (!(capture->opts.kallsyms || capture->opts.kcore_dir) || stat(table->name, &listed) ||
	    stat(capture->recording->name, &recorded))
		return false;
	return (COMPARE(listed.st_mtim.tv_sec, recorded.st_mtim.tv_sec)
			?: COMPARE(listed.st_mtim.tv_nsec, recorded.st_mtim.tv_nsec)) >= 0;
}

static struct symv_error *seek_running(struct kernel_witness *witness, const struct recording *recording)
{
	struct live_kernel_identity ours;
	live_kernel_identify(&ours);
	const struct boot running = { .id = ours.boot_id, .kernel_build_id = live_build_id_span(&ours.build_id) };
	if (identity_of_running_kernel(recording, recording->kernel_build_id, &running) != IDENTITY_SAME)
		return NULL;
	auto_kernel_listing struct kernel_listing *table = NULL;
	auto_error struct symv_error *err = kernel_listing_from_live(NULL, &table);
	if (err)
		return symv_error_code(err) == SYMV_ERROR_NO_MEMORY ? take_ptr(err) : NULL;
	if (!recording->kernel_text_address || recording->kernel_text_address == table->layout.landmarks.text)
		witness->running = take_ptr(table);
	return NULL;
}

struct symv_error *kernel_witness_lists(struct kernel_witness *witness, const struct symv_capture *capture,
					const struct kernel_listing *table, const struct object_info *code, bool *ret)
{
	bool is_live = table && strcmp(table->name, LIVE_KALLSYMS_PATH) == 0;
	*ret = table && (is_live || is_later(capture, table)) && kernel_listing_has_code(table, code);
	if (*ret || is_live)
		return NULL;
	if (!witness->running_sought) {
		witness->running_sought = true;
		TRY(seek_running(witness, capture->recording));
	}
	*ret = witness->running && kernel_listing_has_code(witness->running, code);
	return NULL;
}
