/*
 * The demangler is a template in LLVM's headers. This gives it memory and limits, through the hooks that it has for
 * that, and needs no library at run time: neither LLVM's nor the C++ one.
 */
#include <cstddef>
#include <new>

/* Virtual destructors refer to these, though nothing here is deleted. */
/* NOLINTBEGIN(readability-redundant-declaration) */
void operator delete(void *) noexcept __asm__("free");
void operator delete(void *, size_t) noexcept __asm__("free");
/* NOLINTEND(readability-redundant-declaration) */

/* A program that links both the static library and LLVM must not have the two copies merged. */
#define itanium_demangle symvault_demangle

#include <llvm/Demangle/ItaniumDemangle.h>

extern "C" {
#include "symbols/demangle_llvm.h"
}

using namespace llvm::itanium_demangle;

namespace
{

constexpr unsigned int DEPTH_LIMIT = 1024;

class Allocator
{
	struct alignas(max_align_t) Block {
		Block *next;
	};
	Block *blocks = nullptr;

	void *allocate(size_t size)
	{
		auto *block = static_cast<Block *>(std::malloc(sizeof(Block) + size));
		/* As the demangler's own containers do. It has no way to report this. */
		if (!block)
			std::abort();
		block->next = blocks;
		blocks = block;
		return block + 1;
	}

      public:
	~Allocator()
	{
		while (Block *block = blocks) {
			blocks = block->next;
			std::free(block);
		}
	}

	template <typename T, typename... Arguments> T *makeNode(Arguments &&...arguments)
	{
		return new (allocate(sizeof(T))) T(std::forward<Arguments>(arguments)...);
	}

	void *allocateNodeArray(size_t count)
	{
		return allocate(count * sizeof(void *));
	}
};

/* Overrides a rule of the grammar that can lead back to itself. */
#define LIMIT_DEPTH(rule) \
	template <typename... Arguments> Node *rule(Arguments... arguments) \
	{ \
		ScopedOverride<unsigned int> deeper(depth, depth + 1); \
		return depth > DEPTH_LIMIT ? nullptr : AbstractManglingParser::rule(arguments...); \
	}

struct Parser : AbstractManglingParser<Parser, Allocator> {
	using AbstractManglingParser::AbstractManglingParser;
	unsigned int depth = 0;

	LIMIT_DEPTH(parseBracedExpr)
	LIMIT_DEPTH(parseEncoding)
	LIMIT_DEPTH(parseExpr)
	LIMIT_DEPTH(parseName)
	LIMIT_DEPTH(parseQualifiedType)
	LIMIT_DEPTH(parseTemplateArg)
	LIMIT_DEPTH(parseType)
};

/* Back references let a short name spell an exponentially long one, and an empty pack hides that from the output. */
class Printer final : public OutputBuffer
{
	size_t limit;
	size_t steps = 0;
	unsigned int depth = 0;

	bool may_go_on()
	{
		past_limit |= depth > DEPTH_LIMIT || ++steps > limit || getCurrentPosition() > limit;
		return !past_limit;
	}

      public:
	bool past_limit = false;

	explicit Printer(size_t most) : limit(most)
	{
	}

	void printLeft(const Node &node) override
	{
		ScopedOverride<unsigned int> deeper(depth, depth + 1);
		if (may_go_on())
			OutputBuffer::printLeft(node);
	}

	void printRight(const Node &node) override
	{
		ScopedOverride<unsigned int> deeper(depth, depth + 1);
		if (may_go_on())
			OutputBuffer::printRight(node);
	}
};

} // namespace

/* The one function that the headers leave to LLVM's library. Local names of one function differ by "_1" or "__12_". */
const char *llvm::itanium_demangle::parse_discriminator(const char *first, const char *last)
{
	auto is_digit = [last](const char *c) { return c < last && *c >= '0' && *c <= '9'; };
	if (first == last || *first != '_')
		return first;
	if (is_digit(first + 1))
		return first + 2;
	if (first + 1 == last || first[1] != '_')
		return first;
	const char *end = first + 2;
	while (is_digit(end))
		end++;
	return end < last && *end == '_' ? end + 1 : first;
}

const bool have_llvm_demangler = true;

char *demangle_with_llvm(const char *name, size_t length, size_t limit)
{
	Parser parser(name, name + length);
	const Node *root = parser.parse();
	if (!root)
		return nullptr;
	Printer printer(limit);
	/* Some nodes look at the byte before theirs. */
	printer += '\0';
	root->print(printer);
	char *text = nullptr;
	if (!printer.past_limit && printer.getCurrentPosition() <= limit)
		text = strndup(printer.getBuffer() + 1, printer.getCurrentPosition() - 1);
	std::free(printer.getBuffer());
	return text;
}
