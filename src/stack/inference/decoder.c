#include "stack/inference/decoder.h"

#ifdef HAVE_X86_DECODER

#include <pthread.h>
#include <stdio.h>

#include "base/dynamic.h"

static struct zydis {
	__typeof__(ZydisDecoderInit) *ZydisDecoderInit;
	__typeof__(ZydisDecoderDecodeFull) *ZydisDecoderDecodeFull;
	ZydisDecoder decoder;
	bool is_loaded;
} zydis;

static void load_zydis(void)
{
	static const struct dynamic_symbol symbols[] = {
		DYNAMIC_SYMBOL(struct zydis, ZydisDecoderInit),
		DYNAMIC_SYMBOL(struct zydis, ZydisDecoderDecodeFull),
	};
	char soname[32];
	snprintf(soname, sizeof(soname), "libZydis.so.%u.%u", ZYDIS_VERSION_MAJOR(ZYDIS_VERSION),
		 ZYDIS_VERSION_MINOR(ZYDIS_VERSION));
	auto_error struct symv_error *err = dynamic_load(soname, "libzydis", symbols, ARRAY_SIZE(symbols), &zydis);
	zydis.is_loaded = !err && ZYAN_SUCCESS(zydis.ZydisDecoderInit(&zydis.decoder, ZYDIS_MACHINE_MODE_LONG_64,
								      ZYDIS_STACK_WIDTH_64));
}

bool x86_decode(struct span code, ZydisDecodedInstruction *ret,
		ZydisDecodedOperand ret_operands[ZYDIS_MAX_OPERAND_COUNT])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_zydis);
	return zydis.is_loaded &&
	       ZYAN_SUCCESS(zydis.ZydisDecoderDecodeFull(&zydis.decoder, code.data, code.size, ret, ret_operands));
}

#endif
