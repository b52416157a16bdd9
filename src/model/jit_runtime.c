#include "model/jit_runtime.h"

#include <string.h>

#include "base/scope.h"

#define NODE_FLAGS "run node with --perf-basic-prof --interpreted-frames-native-stack"

static const struct jit_runtime runtimes[] = {
	{ .file = "libjvm.so",
	  .remedy_without_map = "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
				"-XX:+PreserveFramePointer -XX:-MethodFlushing, or run `jcmd PID Compiler.perfmap` "
				"before the recording ends",
	  .remedy_for_unlisted = "java lists only the code that it has at that moment, so keep all of it with "
				 "-XX:-MethodFlushing" },
	{ .file = "node", .remedy_without_map = NODE_FLAGS },
	{ .file = "libnode.so", .remedy_without_map = NODE_FLAGS },
	{ .file = "libcoreclr.so",
	  .remedy_without_map = "run it with DOTNET_PerfMapEnabled=3 DOTNET_ReadyToRun=0",
	  .remedy_for_unlisted =
		  ".NET does not list code that was compiled ahead of time, so set DOTNET_ReadyToRun=0" },
};

const struct jit_runtime *jit_runtime_of_file(const char *path)
{
	const char *slash = path ? strrchr(path, '/') : NULL;
	for (size_t i = 0; slash && i < ARRAY_SIZE(runtimes); i++) {
		size_t size = strlen(runtimes[i].file);
		if (strncmp(slash + 1, runtimes[i].file, size) != 0)
			continue;
		/* A version may follow, or " (deleted)". */
		const char *rest = slash + 1 + size;
		if (!rest[0] || rest[0] == ' ' || (rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9'))
			return &runtimes[i];
	}
	return NULL;
}
