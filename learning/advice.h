/* Saying what to do about an error, where only a caller knows. */
#ifndef SHEAF_LEARNING_ADVICE_H
#define SHEAF_LEARNING_ADVICE_H

#include "sheaf/base.h"

/* Takes `status`. If that blames the input, returns it with "; REMEDY" after its message. */
SHEAF_MUST_USE sheaf_status sheaf_advise(sheaf_status status, const char *remedy);

#endif
