/* `ingot verify`: finds where a model's numbers go wrong. */
#include "cli/verify/verifier.h"

static void verify(Invocation *call) {
    Feeds expected = read_feeds(call, "expect");
    Verifier verifier = open_verifier(call);
    check_optimising(&verifier);
    report_non_finite(&verifier);
    report_losses(&verifier);
    check_expected(&verifier, expected);
}

const Command verify_command = {
    "verify",
    "MODEL.onnx",
    1,
    1,
    .summary = "Find the node at which a model's numbers go wrong",
    .examples = "ingot verify model.onnx --input image=image.npy\n"
                "ingot verify model.onnx --input inputs.npz --expect outputs.npz\n"
                "ingot verify model.onnx --input image=image.npy --weights int4\n"
                "ingot verify model.onnx --dim batch=2 --rtol 1e-5 --atol 1e-6\n",
    .flags =
        (const Flag[]){INPUT_FLAG,
                       {"expect", "NAME=FILE",
                        "an output or inner tensor as another engine gave it, or an .npz"},
                       THREADS_FLAG,
                       {"rtol", "X", "allow this share of each value; by default 1e-3"},
                       {"atol", "X", "and this share of the tensor's largest; by default 1e-4"},
                       {0}},
    .compiles = true,
    .run = verify,
};
