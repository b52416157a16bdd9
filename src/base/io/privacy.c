#include "base/io/privacy.h"

#include <libgen.h>
#include <stdatomic.h>

#include "base/io/text.h"
#include "base/scope.h"

static atomic_bool has_private_input;

void privacy_note_input(const struct stat *status)
{
	if (!file_is_public(status) || !S_ISREG(status->st_mode))
		has_private_input = true;
}

bool privacy_has_private_input(void)
{
	return has_private_input;
}

static bool read_id(const char *variable, uint64_t *ret)
{
	return text_parse_decimal(span_of_string(secure_getenv(variable)), ret) && *ret < UINT32_MAX;
}

static bool find_invoker(uint64_t *ret_user, uint64_t *ret_group)
{
	return read_id("SUDO_UID", ret_user) && read_id("SUDO_GID", ret_group) && *ret_user && geteuid() == 0;
}

bool privacy_is_under_sudo(void)
{
	uint64_t user, group;
	return find_invoker(&user, &group);
}

static bool may_create(uint64_t user, const char *path)
{
	auto_free char *copy = strdup(path);
	struct stat folder;
	return copy && stat(dirname(copy), &folder) == 0 && (folder.st_uid == user || (folder.st_mode & S_IWOTH));
}

void privacy_set_owner(int fd, const char *path, enum file_owner owner)
{
	uint64_t user, group;
	if (owner == OWNER_PROCESS || !find_invoker(&user, &group) ||
	    (owner == OWNER_INVOKER_IF_ALLOWED && !may_create(user, path)))
		return;
	/* FAT and some network file systems have no owners to set. */
	__attribute__((unused)) int refused = fchown(fd, (uid_t)user, (gid_t)group);
}
