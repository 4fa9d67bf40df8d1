/*
 * Parsed JSON for the control plane, such as a registry's replies.  Messages never come this way.
 */
#ifndef EVENT_INGEST_TREE_H
#define EVENT_INGEST_TREE_H

#include "base/message.h"

typedef struct json_t Tree;

/* Lasts as long as the current memory context.  NULL, and a problem in ASCII, if it is not JSON. */
extern const Tree *tree_parse(Bytes text, char **problem);

/* These take any node, or NULL.  For one of the wrong kind they give NULL, zero or false. */
extern bool tree_is_array(const Tree *node);
extern const Tree *tree_member(const Tree *object, const char *key);
extern int tree_length(const Tree *array);
extern const Tree *tree_element(const Tree *array, int index);
extern bool tree_integer(const Tree *number, int *result);

/* In UTF-8.  A string that holds a zero character counts as none. */
extern const char *tree_string(const Tree *string);

#endif
