#pragma once

/* Which loops go to the C compiler. The library's interpreter runs the others. */
typedef enum { COMPILE_HOT_LOOPS, COMPILE_ALL_LOOPS, COMPILE_NO_LOOPS } LoopChoice;
