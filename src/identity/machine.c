#include <inttypes.h>
#include <sys/utsname.h>

#include "base/io/format.h"
#include "identity/identity.h"
#include "model/recording.h"

static enum identity compare_texts(const char *a, const char *b)
{
	return a && b ? identity_from(true, strcmp(a, b) == 0) : IDENTITY_UNKNOWN;
}

enum identity identity_of_this_machine(const struct recording *recording)
{
	struct utsname system;
	if (uname(&system))
		return IDENTITY_UNKNOWN;
	enum identity hosts = compare_texts(recording->hostname, system.nodename);
	enum identity releases = compare_texts(recording->kernel_release, system.release);
	if (hosts == IDENTITY_DIFFERENT || releases == IDENTITY_DIFFERENT)
		return IDENTITY_DIFFERENT;
	return hosts == releases ? hosts : IDENTITY_UNKNOWN;
}

enum identity identity_of_running_kernel(const struct recording *recording, struct span kernel_build_id,
					 const struct boot *running)
{
	if (recording->boot_id)
		return compare_texts(recording->boot_id, running->id);
	if (kernel_build_id.size)
		return identity_of_build_ids(kernel_build_id, running->kernel_build_id);
	return identity_of_this_machine(recording);
}

enum identity identity_of_boots(const struct boot *a, const struct boot *b, struct buffer *difference)
{
	enum identity releases = compare_texts(a->kernel_release, b->kernel_release);
	enum identity builds = identity_of_build_ids(a->kernel_build_id, b->kernel_build_id);
	enum identity slides = identity_from(a->text_address && b->text_address, a->text_address == b->text_address);
	if (releases == IDENTITY_DIFFERENT) {
		buffer_printf(difference, "the kernel releases are %s and %s", a->kernel_release, b->kernel_release);
	} else if (builds == IDENTITY_DIFFERENT) {
		buffer_text(difference, "the kernels' build IDs are ");
		format_hex_bytes(difference, a->kernel_build_id);
		buffer_text(difference, " and ");
		format_hex_bytes(difference, b->kernel_build_id);
	} else if (slides == IDENTITY_DIFFERENT) {
		buffer_printf(difference, "_text is at 0x%" PRIx64 " and 0x%" PRIx64 ", so they are from two boots",
			      a->text_address, b->text_address);
	} else {
		bool compared = releases == IDENTITY_SAME || builds == IDENTITY_SAME || slides == IDENTITY_SAME;
		return compared ? IDENTITY_SAME : IDENTITY_UNKNOWN;
	}
	return IDENTITY_DIFFERENT;
}
