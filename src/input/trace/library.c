#include "input/trace/library.h"

#if HAVE_LIBTRACEEVENT

#include <event-parse.h>
#include <stdio.h>

#include "base/dynamic.h"

/* A dynamic field's offset and size have 16 bits each, and the library checks neither against the record. */
#define RECORD_ROOM ((size_t)3 << 16)
#define OFFSET_MARK_VALUE 0x5eed0ff5e7ULL

#define FUNCTIONS(X) \
	X(tep_alloc) \
	X(tep_parse_event) \
	X(tep_parse_header_page) \
	X(tep_parse_printk_formats) \
	X(tep_print_event) \
	X(tep_set_file_bigendian) \
	X(tep_set_function_resolver) \
	X(tep_set_local_bigendian) \
	X(tep_set_long_size) \
	X(tep_set_page_size) \
	X(trace_seq_init) \
	X(trace_seq_reset)

struct functions {
#define MEMBER(name) __typeof__(name) *(name);
	FUNCTIONS(MEMBER)
};

struct trace_library {
	struct functions call;
	const struct trace_formats *formats;
	struct tep_handle *handle;
	struct trace_seq text;
	char mark[sizeof(TRACE_ADDRESS_MARK) + TRACE_ADDRESS_DIGITS];
	bool is_parsed[UINT16_MAX + 1]; /* by id: a format is parsed when its first event comes */
	uint8_t record[RECORD_ROOM];    /* zeros past the record */
};

struct symv_error *trace_library_load(const struct trace_formats *formats, struct trace_library **ret)
{
#define SYMBOL(name) DYNAMIC_SYMBOL(struct functions, name),
	static const struct dynamic_symbol symbols[] = { FUNCTIONS(SYMBOL) };
	auto_free struct trace_library *library = calloc(1, sizeof(*library));
	if (!library)
		return error_no_memory();
	library->formats = formats;
	TRY(dynamic_load("libtraceevent.so.1", "libtraceevent1", symbols, ARRAY_SIZE(symbols), &library->call));
	*ret = take_ptr(library);
	return NULL;
}

static char *mark_address(void *context, unsigned long long *address, char **module)
{
	struct trace_library *library = context;
	snprintf(library->mark, sizeof(library->mark), TRACE_ADDRESS_MARK "%016llx", *address);
	*address -= OFFSET_MARK_VALUE;
	*module = NULL;
	return library->mark;
}

static char *copy_of(struct span text)
{
	return strndup(text.size ? (const char *)text.data : "", text.size);
}

static bool set_up(struct trace_library *library)
{
	const struct functions *call = &library->call;
	const struct trace_formats *formats = library->formats;
	auto_free char *header_page = copy_of(formats->header_page);
	auto_free char *printk_formats = copy_of(formats->printk_formats);
	library->handle = call->tep_alloc();
	if (!library->handle || !header_page || !printk_formats)
		return false;
	call->tep_set_file_bigendian(library->handle, formats->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	call->tep_set_local_bigendian(library->handle, tep_is_bigendian() ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	call->tep_set_page_size(library->handle, (int)formats->page_size);
	call->tep_parse_header_page(library->handle, header_page, strlen(header_page), formats->long_size);
	call->tep_set_long_size(library->handle, formats->long_size);
	call->tep_parse_printk_formats(library->handle, printk_formats);
	call->trace_seq_init(&library->text);
	return call->tep_set_function_resolver(library->handle, mark_address, library) == 0;
}

bool trace_library_print(struct trace_library *library, const struct trace_format *format, struct span record,
			 struct span *ret)
{
	const struct functions *call = &library->call;
	if (!library->handle && !set_up(library))
		return false;
	if (!library->is_parsed[(uint16_t)format->id]) {
		library->is_parsed[(uint16_t)format->id] = true;
		call->tep_parse_event(library->handle, (const char *)format->text.data, format->text.size,
				      format->system);
	}
	record = span_head(record, RECORD_ROOM - 1);
	memcpy(library->record, record.data, record.size);
	call->trace_seq_reset(&library->text);
	call->tep_print_event(library->handle, &library->text,
			      &(struct tep_record){ .data = library->record, .size = (int)record.size }, "%s",
			      TEP_PRINT_INFO);
	memset(library->record, 0, record.size);
	*ret = span_of(library->text.buffer, library->text.len);
	return library->text.state == TRACE_SEQ__GOOD;
}

#else

struct symv_error *trace_library_load(const struct trace_formats *formats, struct trace_library **ret)
{
	(void)formats, (void)ret;
	return error_new(SYMV_ERROR_UNSUPPORTED,
			 "this build has no libtraceevent; install libtraceevent-dev and rebuild");
}

bool trace_library_print(struct trace_library *library, const struct trace_format *format, struct span record,
			 struct span *ret)
{
	(void)library, (void)format, (void)record, (void)ret;
	return false;
}

#endif
