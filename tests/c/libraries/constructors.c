/* A plugin that calls the function at the address HOOK as it is loaded and unloaded. */
#include <ingot/plugin.h>

#ifndef HOOK
#define HOOK 0
#endif

typedef void Hook(int loading);

__attribute__((constructor)) static void on_load(void) {
    ((Hook *)HOOK)(1);
}

__attribute__((destructor)) static void on_unload(void) {
    ((Hook *)HOOK)(0);
}

INGOT_ELEMENTWISE(early, "Early", 1, x);
INGOT_PLUGIN(&early);
