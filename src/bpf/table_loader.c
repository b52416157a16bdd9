#include "bpf/table_loader.h"

#if HAVE_BPF_PROGRAMS

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/dynamic.h"
#include "base/io/file.h"

static _Alignas(uint64_t) const uint8_t object_bytes[] = {
#include "table.bpf.inc"
};

static const char *const map_names[] = { "symv_file_ids", "symv_file_keys", "symv_writes" };

/* The ways to hook, in the order in which they are tried. */
enum hook_kind {
	HOOKS_FENTRY,
	HOOKS_KPROBE,
	HOOKS_NONE,
};

enum {
	HOOK_COUNT = 2
};

static const char *const hook_names[HOOKS_NONE][HOOK_COUNT] = {
	[HOOKS_FENTRY] = { "symv_open_hook", "symv_mmap_hook" },
	[HOOKS_KPROBE] = { "symv_open_probe", "symv_mmap_probe" },
};

#define LIBBPF_FUNCTIONS(X) \
	X(libbpf_set_print) \
	X(bpf_object__open_mem) \
	X(bpf_object__load) \
	X(bpf_object__close) \
	X(bpf_object__find_map_by_name) \
	X(bpf_object__find_program_by_name) \
	X(bpf_map__fd) \
	X(bpf_map__set_pin_path) \
	X(bpf_program__fd) \
	X(bpf_program__set_autoload) \
	X(bpf_program__attach) \
	X(bpf_link__pin) \
	X(bpf_link__destroy)

struct libbpf {
#define MEMBER(function) __typeof__(function) *function;
	LIBBPF_FUNCTIONS(MEMBER)
};

static const struct dynamic_symbol libbpf_symbols[] = {
#define SYMBOL(function) DYNAMIC_SYMBOL(struct libbpf, function),
	LIBBPF_FUNCTIONS(SYMBOL)
};

/* A hook that is pinned already stays. The functions below return zero or an errno. */
static int pin_hook(const struct libbpf *lib, const struct bpf_program *program, const char *dir, const char *name)
{
	char path[PATH_MAX];
	if (snprintf(path, sizeof(path), "%s/%s", dir, name) >= (int)sizeof(path))
		return ENAMETOOLONG;
	if (access(path, F_OK) == 0)
		return 0;
	struct bpf_link *link = lib->bpf_program__attach(program);
	if (!link)
		return errno;
	int failure = -lib->bpf_link__pin(link, path);
	lib->bpf_link__destroy(link);
	return failure == EEXIST ? 0 : failure;
}

static int load_object(const struct libbpf *lib, struct bpf_object *object, const char *dir, enum hook_kind hooks,
		       struct bpf_table_handles *ret)
{
	for (size_t i = 0; !dir && i < ARRAY_SIZE(map_names); i++)
		lib->bpf_map__set_pin_path(lib->bpf_object__find_map_by_name(object, map_names[i]), NULL);
	for (enum hook_kind kind = 0; kind < HOOKS_NONE; kind++)
		for (size_t i = 0; i < HOOK_COUNT; i++)
			lib->bpf_program__set_autoload(
				lib->bpf_object__find_program_by_name(object, hook_names[kind][i]), kind == hooks);
	int failure = -lib->bpf_object__load(object);
	ret->guarded = hooks != HOOKS_NONE;
	for (size_t i = 0; !failure && ret->guarded && i < HOOK_COUNT; i++) {
		const char *name = hook_names[hooks][i];
		failure = pin_hook(lib, lib->bpf_object__find_program_by_name(object, name), dir, name);
	}
	if (failure)
		return failure;

	struct bpf_map *map = lib->bpf_object__find_map_by_name(object, map_names[0]);
	int key_program = lib->bpf_program__fd(lib->bpf_object__find_program_by_name(object, "symv_key_of_fd"));
	auto_close int map_copy = fcntl(lib->bpf_map__fd(map), F_DUPFD_CLOEXEC, 0);
	if (map_copy < 0 || (ret->key_program = fcntl(key_program, F_DUPFD_CLOEXEC, 0)) < 0)
		return errno;
	ret->map = take_fd(&map_copy);
	return 0;
}

static int try_load(const struct libbpf *lib, const char *dir, enum hook_kind hooks, struct bpf_table_handles *ret)
{
	struct bpf_object_open_opts opts = { .sz = sizeof(opts), .object_name = "symvault", .pin_root_path = dir };
	struct bpf_object *object = lib->bpf_object__open_mem(object_bytes, sizeof(object_bytes), &opts);
	if (!object)
		return errno;
	int failure = load_object(lib, object, dir, hooks, ret);
	lib->bpf_object__close(object);
	return failure;
}

/* Checks the nearest folder that exists first, so that a wrong path leaves nothing behind. */
static struct symv_error *make_pin_dir(const char *dir)
{
	auto_free char *existing = strdup(dir);
	if (!existing)
		return error_no_memory();
	struct statfs file_system;
	while (statfs(existing[0] ? existing : dir[0] == '/' ? "/" : ".", &file_system) != 0) {
		if (errno != ENOENT || !existing[0])
			return error_os(errno, "%s", dir);
		*(strrchr(existing, '/') ?: existing) = '\0';
	}
	if ((uint32_t)file_system.f_type != BPF_FS_MAGIC)
		return error_new(SYMV_ERROR_INVALID,
				 "%s: not on a bpf file system; use a folder in /sys/fs/bpf, after "
				 "`mount -t bpf bpf /sys/fs/bpf` if need be",
				 dir);
	return file_make_dirs(dir, 0700, OWNER_PROCESS);
}

static struct symv_error *explain(int failure, const char *dir)
{
	struct symv_error *err = error_os(failure, "cannot load the BPF file table");
	if (failure == EPERM)
		return error_remedy(err, "run as root, or with CAP_BPF and CAP_PERFMON");
	if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
		return error_remedy(err, "it needs a kernel built with CONFIG_DEBUG_INFO_BTF");
	return error_remedy(err, "it needs Linux 5.14 or later%s",
			    dir ? ", and no other map pinned under its name" : "");
}

struct symv_error *bpf_table_load(const char *dir, struct bpf_table_handles *ret)
{
	struct libbpf lib;
	TRY(dynamic_load("libbpf.so.1", "libbpf1", libbpf_symbols, ARRAY_SIZE(libbpf_symbols), &lib));
	if (dir)
		TRY(make_pin_dir(dir));
	/* libbpf prints, and has one setting for the whole process. */
	libbpf_print_fn_t print = lib.libbpf_set_print(NULL);
	int failure = try_load(&lib, dir, dir ? HOOKS_FENTRY : HOOKS_NONE, ret);
#ifdef __aarch64__
	if (failure && dir)
		failure = try_load(&lib, dir, HOOKS_KPROBE, ret);
#endif
	if (failure && dir)
		failure = try_load(&lib, dir, HOOKS_NONE, ret);
	lib.libbpf_set_print(print);
	return failure ? explain(failure, dir) : NULL;
}

#else

struct symv_error *bpf_table_load(const char *dir, struct bpf_table_handles *ret)
{
	(void)dir;
	(void)ret;
	return error_new(SYMV_ERROR_UNSUPPORTED,
			 "this build has no BPF file table; install clang and libbpf-dev, and build again");
}

#endif
