#ifndef ULLAGE_EXPORT_H
#define ULLAGE_EXPORT_H

/* Marks what libullage exports. Everything else in it is hidden. */
#define ULLAGE_API __attribute__((visibility("default")))

#endif
