#include "record/files/map_follower.h"

#include <sys/stat.h>

#include "base/time.h"
#include "model/perf_map_line.h"

#define LOOK_LIMIT (UINT64_C(16) << 20)
#define LAST_LOOK_LIMIT (UINT64_C(1) << 30)

void map_follower_release(struct map_follower *follower)
{
	close_scoped(&follower->fd);
	buffer_release(&follower->text);
}

void map_follower_open(struct map_follower *follower, int fd, struct perf_map_mark stale)
{
	follower->is_rewritten = follower->fd >= 0;
	close_scoped(&follower->fd);
	follower->fd = fd;
	follower->read = follower->stale = stale;
	follower->size = follower->modified_ns = 0;
}

static void read_lines(struct map_follower *follower, bool is_last)
{
	struct map_look *look = &follower->look;
	struct buffer *text = &follower->text;
	uint64_t from = look->starts_over ? 0 : follower->read.size;
	size_t wanted = (size_t)MIN(look->size - from, is_last ? LAST_LOOK_LIMIT : LOOK_LIMIT);
	uint8_t *room = buffer_room(text, wanted);
	ssize_t size = room ? pread(follower->fd, room, wanted, (off_t)from) : -1;
	text->size = size < 0 ? 0 : (size_t)size;
	bool is_whole = from + text->size == look->size;
	if (!is_whole)
		look->size = 0; /* so that the next look goes on */
	size_t in_lines = perf_map_whole_lines(buffer_span(text)).size;
	/* What has no end of line in all of that is no perf map, and is passed over. */
	size_t passed = !is_whole && !in_lines ? text->size : 0;
	if (!is_last || !is_whole || perf_map_may_be_cut(look->size))
		text->size = in_lines;
	look->read = perf_map_mark_at(follower->fd, from + text->size + passed);
}

void map_follower_look(struct map_follower *follower, bool is_last)
{
	struct map_look *look = &follower->look;
	struct stat status;
	*look = (struct map_look){ .started_ns = monotonic_ns(), .read = follower->read };
	follower->text.size = 0;
	if (follower->fd < 0 || fstat(follower->fd, &status))
		return;
	look->size = (uint64_t)status.st_size;
	look->modified_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
	if (is_last || look->size != follower->size || look->modified_ns != follower->modified_ns) {
		look->starts_over = look->size < follower->read.size ||
				    perf_map_mark_at(follower->fd, follower->read.size).hash != follower->read.hash;
		/* It has been written anew with the same size, and may differ in the middle. */
		look->starts_over |= look->size == follower->size && look->modified_ns != follower->modified_ns &&
				     look->size == follower->read.size && !follower->stale.size;
		read_lines(follower, is_last);
	}
	look->ended_ns = monotonic_ns();
}

void map_follower_accept(struct map_follower *follower)
{
	struct map_look *look = &follower->look;
	if (look->starts_over)
		follower->stale = (struct perf_map_mark){ 0 };
	follower->read = look->read;
	follower->modified_ns = look->modified_ns;
	if (look->size || !look->read.size)
		follower->looked_ns = look->started_ns;
	follower->size = look->size;
	follower->is_rewritten = false;
	look->ended_ns = 0;
	buffer_release(&follower->text);
	follower->text = (struct buffer){ 0 };
}
