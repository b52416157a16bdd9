"""The program that changes a guest's kernel (tests/programs/churn/main.c lists its modes)."""

from tests.support import compile_program

HASH_MODULES = ["md4", "rmd160", "wp512"]
# After `modprobe algif_hash`, `kernel_churn modules --run` can run the code of HASH_MODULES.
MODULES = ["algif_hash", *HASH_MODULES]


def churn_program():
    return compile_program("churn/main.c", "churn/programs.c", "churn/modules.c", libs=["-lbpf"], name="kernel_churn")
