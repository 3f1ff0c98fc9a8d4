#ifndef ULLAGE_INTEGRATIONS_SYMBOLS_H
#define ULLAGE_INTEGRATIONS_SYMBOLS_H

#include <dlfcn.h>

/* Points `field` at a library's function. Its value is NULL if there is none. */
#define LINK(field, library, name) ((field) = (__typeof__(field))dlsym(library, name))

/* Ends the declaration of a second name for a function in the same file. */
#if defined(__clang__)
#define SAME_AS(function) __attribute__((alias(#function)))
#else
#define SAME_AS(function) __attribute__((alias(#function), copy(function)))
#endif

#endif
