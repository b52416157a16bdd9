#include "base/hash.h"

/* Compiled in, since each shared library adds to every start-up. */
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(struct span bytes)
{
	return XXH3_64bits(bytes.data, bytes.size);
}

static struct digest canonical(XXH128_hash_t hash)
{
	XXH128_canonical_t bytes;
	XXH128_canonicalFromHash(&bytes, hash);
	struct digest digest;
	memcpy(digest.bytes, bytes.digest, sizeof(digest.bytes));
	return digest;
}

struct digest digest_of(struct span bytes)
{
	return canonical(XXH3_128bits(bytes.data, bytes.size));
}

struct digester *digester_create(void)
{
	XXH3_state_t *state = XXH3_createState();
	if (state)
		XXH3_128bits_reset(state);
	return (struct digester *)state;
}

void digester_destroy(struct digester *digester)
{
	XXH3_freeState((XXH3_state_t *)digester);
}

void digester_add(struct digester *digester, struct span bytes)
{
	XXH3_128bits_update((XXH3_state_t *)digester, bytes.data, bytes.size);
}

struct digest digester_result(const struct digester *digester)
{
	return canonical(XXH3_128bits_digest((const XXH3_state_t *)digester));
}
