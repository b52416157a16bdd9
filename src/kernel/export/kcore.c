#include "kernel/export/kcore.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "kernel/format/modules.h"

void kcore_copy_release(struct kcore_copy *copy)
{
	buffer_release(&copy->kallsyms);
	buffer_release(&copy->modules);
	kcore_plan_release(&copy->plan);
	for (size_t i = 0; i < copy->blobs.count; i++)
		blob_unref(copy->blobs.items[i]);
	free(copy->blobs.items);
	kcore_destroy(copy->source);
	timeline_destroy(copy->snapshot);
}

struct symv_error *kcore_copy_add_text(struct kcore_copy *copy, struct blob *text)
{
	if (!array_append(&copy->blobs, text))
		return error_no_memory();
	struct cursor cursor = cursor_over(blob_bytes(blob_ref(text)));
	for (struct text_piece piece; text_pieces_next(&cursor, &piece);) {
		if (piece.bytes.size <= UINT64_MAX - piece.address && !array_append(&copy->plan.pieces, piece))
			return error_no_memory();
	}
	return NULL;
}

void kcore_copy_list_module(struct kcore_copy *copy, struct span listed, const char *name, uint64_t base, uint64_t size)
{
	copy->module_count++;
	for (struct module_line line; modules_next(&listed, &line);) {
		if (span_is(line.name, name) && line.base == base) {
			buffer_printf(&copy->modules, "%.*s\n", SPAN_ARGS(text_trim(line.text)));
			return;
		}
	}
	buffer_printf(&copy->modules, "%s %" PRIu64 " 0 - Live 0x%0*" PRIx64 "\n", name, size,
		      copy->plan.identity.is_64 ? 16 : 8, base);
}

void kcore_copy_locate(struct kcore_copy *copy, const struct kernel_landmarks *landmarks)
{
	struct kcore_identity *identity = &copy->plan.identity;
	identity->stext = landmarks->stext ?: landmarks->text;
	if (!identity->has_kaslr_offset && identity->machine == EM_X86_64 && landmarks->text >= X86_64_LINKED_TEXT) {
		identity->kaslr_offset = landmarks->text - X86_64_LINKED_TEXT;
		identity->has_kaslr_offset = true;
	}
}

static struct symv_error *create_in(const char *dir, const char *name, struct writer **ret)
{
	scoped(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "%s/%s", dir, name);
	TRY(buffer_check(&path));
	TRY(writer_create(buffer_string(&path), 0600, ret));
	/* Whatever the umask, and the mode of a file that is replaced. */
	if ((*ret)->temporary && fchmod((*ret)->fd, 0600) < 0)
		return error_os(errno, "set the mode of %s", (*ret)->name);
	return NULL;
}

/* Two files swap their names. */
static bool exchange(const char *a, const char *b)
{
	if (renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0)
		return true;
	/* NFS, among others, needs a third name. */
	char aside[PATH_MAX];
	if ((errno != EINVAL && errno != ENOSYS) || snprintf(aside, sizeof(aside), "%s~", a) >= PATH_MAX ||
	    rename(b, aside) < 0)
		return false;
	if (rename(a, b) == 0) {
		rename(aside, a);
		return true;
	}
	int cause = errno;
	rename(aside, b);
	errno = cause;
	return false;
}

/* The file that is replaced gets the temporary name, and so lasts until the writer is destroyed. */
static struct symv_error *install(struct writer *writer)
{
	TRY(writer_close(writer));
	if (!writer->temporary || exchange(writer->temporary, writer->target) ||
	    (errno == ENOENT && rename(writer->temporary, writer->target) == 0))
		return NULL;
	return error_os(errno, "create %s", writer->name);
}

static void uninstall(const struct writer *writer)
{
	if (writer->temporary && access(writer->temporary, F_OK) == 0)
		exchange(writer->temporary, writer->target);
	else if (writer->temporary)
		unlink(writer->target);
}

/* All or none, also if the user interrupts. */
static struct symv_error *install_all(struct writer *const *writers, size_t count)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	struct symv_error *err = NULL;
	size_t installed = 0;
	while (installed < count && !(err = install(writers[installed])))
		installed++;
	while (err && installed > 0)
		uninstall(writers[--installed]);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err;
}

/* No file takes its name before all three are written. */
static struct symv_error *write_files(struct kcore_copy *copy, const char *dir)
{
	auto_writer struct writer *kcore = NULL, *kallsyms = NULL, *modules = NULL;
	TRY(create_in(dir, "kcore", &kcore));
	TRY(create_in(dir, "kallsyms", &kallsyms));
	TRY(create_in(dir, "modules", &modules));
	TRY(kcore_write(&copy->plan, kcore));
	TRY(writer_write(kallsyms, buffer_span(&copy->kallsyms)));
	TRY(writer_flush(kallsyms));
	TRY(writer_write(modules, buffer_span(&copy->modules)));
	TRY(writer_flush(modules));
	struct writer *const writers[] = { kcore, kallsyms, modules };
	return install_all(writers, ARRAY_SIZE(writers));
}

struct symv_error *kcore_copy_save(struct kcore_copy *copy, const char *dir)
{
	TRY(buffer_check(&copy->kallsyms));
	TRY(buffer_check(&copy->modules));
	bool made = file_make_dir(dir, 0700, OWNER_INVOKER);
	if (!made && errno != EEXIST)
		return error_os(errno, "make the folder %s", dir);
	struct symv_error *err = write_files(copy, dir);
	if (err && made)
		rmdir(dir);
	return err;
}
