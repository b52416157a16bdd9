/* Telling one state of a file's bytes from every other, where possible without reading them. */
#pragma once

#include <sys/stat.h>

#include "base/hash.h"

/* Of the device, inode, size and times. */
struct digest version_of_status(const struct stat *status);

/*
 * Whether any write from now on will give a file another change time than this one. It waits for the clock's next tick
 * if that makes it so. False for the round times of FAT, old inodes and reproducible images, which versions can share.
 */
bool change_time_vouches(uint64_t changed_ns);
