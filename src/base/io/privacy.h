/* Who may read a new file, and whose it is. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define PRIVATE_FILE_MODE 0600
#define PUBLIC_FILE_MODE 0666

/* A file that only a group may read is private too, since what is made from it can have another group. */
static inline bool file_is_public(const struct stat *status)
{
	return status->st_mode & S_IROTH;
}

/*
 * An output can hold something of any file that went into it, so the process as a whole remembers whether it has opened
 * a private one. A pipe counts as private: nothing says where its bytes came from.
 */
void privacy_note_input(const struct stat *status);
bool privacy_has_private_input(void);

enum file_owner {
	OWNER_PROCESS,
	OWNER_INVOKER, /* under sudo, the user who ran it */
	/* The same, but only in a folder where that user may make files. For what root will later rely on. */
	OWNER_INVOKER_IF_ALLOWED,
};

/* For a file or folder that was just made at `path`. Without sudo it does nothing, and a failure leaves it root's. */
void privacy_set_owner(int fd, const char *path, enum file_owner owner);
/* Whether root runs this for another user. */
bool privacy_is_under_sudo(void);
