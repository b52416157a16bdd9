#include "dwarf/place.h"

bool dwarf_place_frames(const struct dwarf_place *place, const struct dwarf_scope *scopes,
			const struct naming_request *request, struct naming *ret)
{
	if (place->scope == DWARF_NO_SCOPE && !(place->has_line && request->lines))
		return true;
	uint32_t count = place->scope != DWARF_NO_SCOPE && request->inlines ? scopes[place->scope].depth : 1;
	struct symv_frame *frames = arena_alloc(request->arena, count * sizeof(*frames));
	if (!frames)
		return false;
	static const struct symv_frame nowhere;
	const struct symv_frame *site = request->lines ? &place->line : &nowhere;
	struct symv_frame *frame = frames;
	*frame = *site;
	const char *twin = NULL;
	for (uint32_t index = place->scope; index != DWARF_NO_SCOPE; index = scopes[index].parent) {
		ret->described = scopes[index].extent;
		twin = scopes[index].twin;
		*frame = *site;
		frame->function = scopes[index].frame.function;
		frame->function_line = scopes[index].frame.function_line;
		frame += request->inlines;
		if (request->inlines && request->lines)
			site = &scopes[index].frame;
	}
	ret->frames = frames;
	ret->frame_count = count;
	if (twin)
		ret->twins = arena_copy(request->arena, (const char *[]){ twin, NULL }, 2 * sizeof(twin));
	return !twin || ret->twins;
}
