/* Descriptions of types. */
#pragma once

#include "stand_in/objects.h"

/* ReleaseTypeInfo frees it. */
MUST_CHECK Status type_of_port(const DeclaredPort *port, OrtTypeInfo **out_type);
