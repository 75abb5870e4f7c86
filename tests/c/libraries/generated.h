#pragma once

enum {
    G_ADD,       /* x -> x + parameter 0; needs scratch; fails at the first negative x */
    G_ADD_TWICE, /* a super kernel of two G_ADD, whose parameter 1 is their length */
    G_THIRD,     /* x [n] -> [n, 2]: x / 3, and a number for the thread */
    G_MARK,      /* -> int64 LIBRARY_MARK */
    G_COUNT,
};

#define LIBRARY_MARK 0x1122334455667788
