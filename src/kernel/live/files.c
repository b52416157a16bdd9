#include "kernel/live/files.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/cursor.h"
#include "base/io/file.h"
#include "base/io/text.h"

struct span live_read_short_file(int dir, const char *path, void *room, size_t size)
{
	auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, room, size);
	return span_of(room, got < 0 ? 0 : (size_t)got);
}

static void read_build_id(const char *path, struct live_build_id *ret)
{
	uint8_t room[4096];
	struct span notes = live_read_short_file(AT_FDCWD, path, room, sizeof(room));
	struct cursor c = cursor_over_endian(notes, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	*ret = (struct live_build_id){ 0 };
	while (cursor_remaining(&c)) {
		uint32_t name_size = cursor_u32(&c);
		uint32_t id_size = cursor_u32(&c);
		uint32_t type = cursor_u32(&c);
		struct span name = cursor_take_padded(&c, name_size, 4);
		struct span id = cursor_take_padded(&c, id_size, 4);
		if (type == NT_GNU_BUILD_ID && span_equal(name, span_of(ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) &&
		    id.size <= sizeof(ret->bytes)) {
			memcpy(ret->bytes, id.data, id.size);
			ret->size = id.size;
			return;
		}
	}
}

void live_kernel_identify(struct live_kernel_identity *ret)
{
	*ret = (struct live_kernel_identity){ 0 };
	struct utsname names;
	if (uname(&names) == 0)
		snprintf(ret->release, sizeof(ret->release), "%s", names.release);
	live_read_short_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", ret->boot_id, sizeof(ret->boot_id) - 1);
	read_build_id("/sys/kernel/notes", &ret->build_id);
}

void live_module_build_id(const char *module, struct live_build_id *ret)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);
	read_build_id(path, ret);
}

struct symv_error *live_read_kallsyms(struct buffer *ret)
{
	return file_read(AT_FDCWD, LIVE_KALLSYMS_PATH, ret);
}

struct symv_error *live_read_modules(struct buffer *ret)
{
	return live_has_modules() ? file_read(AT_FDCWD, LIVE_MODULES_PATH, ret) : NULL;
}

bool live_kallsyms_hides_bpf(void)
{
	int listed;
	return live_read_sysctl("net/core/bpf_jit_kallsyms", &listed) && listed == 0;
}

bool live_has_modules(void)
{
	return access(LIVE_MODULES_PATH, R_OK) == 0;
}

uint64_t live_module_instance(struct span module)
{
	char path[PATH_MAX];
	struct stat status;
	snprintf(path, sizeof(path), "/sys/module/%.*s", SPAN_ARGS(module));
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

bool live_module_is_starting(const char *module)
{
	char path[PATH_MAX];
	char state[16];
	snprintf(path, sizeof(path), "/sys/module/%s/initstate", module);
	return span_starts_with(live_read_short_file(AT_FDCWD, path, state, sizeof(state)), "coming");
}

uint64_t live_uevent_count(void)
{
	char room[32];
	uint64_t count;
	struct span text = live_read_short_file(AT_FDCWD, "/sys/kernel/uevent_seqnum", room, sizeof(room));
	return text_parse_decimal(text_trim(text), &count) ? count : 0;
}

struct symv_error *live_module_sections(const char *module, live_section_visitor *visit, void *context)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/sys/module/%s/sections", module);
	DIR *folder = opendir(path);
	if (!folder)
		return NULL;
	struct symv_error *err = NULL;
	for (const struct dirent *entry; !err && (entry = readdir(folder));) {
		char room[32];
		uint64_t address;
		if (entry->d_type == DT_DIR)
			continue;
		struct span text = live_read_short_file(dirfd(folder), entry->d_name, room, sizeof(room));
		if (text_parse_hex(text_trim(text), &address) && address != 0)
			err = visit(context, entry->d_name, address);
	}
	closedir(folder);
	return err;
}

bool live_read_sysctl(const char *name, int *ret)
{
	char path[PATH_MAX];
	char text[32] = { 0 };
	char *end;
	snprintf(path, sizeof(path), "/proc/sys/%s", name);
	live_read_short_file(AT_FDCWD, path, text, sizeof(text) - 1);
	long value = strtol(text, &end, 10);
	if (end == text || value < INT_MIN || value > INT_MAX)
		return false;
	*ret = (int)value;
	return true;
}
