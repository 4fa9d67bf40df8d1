/*
 * The only user of jansson.
 *
 * PostgreSQL exports a json_object of its own, so this file must neither call jansson's nor include
 * a header that declares the other.
 */
#include "postgres.h"

#include <jansson.h>

#include "base/tree.h"

static void
release(void *root)
{
	json_decref(root);
}

const Tree *
tree_parse(Bytes text, char **problem)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));
	json_error_t error;

	/* An Avro field's default may hold zero characters, or a number beyond 64 bits. */
	json_t *root = json_loadb(text.data, text.len,
							  JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);

	if (root == NULL)
	{
		if (json_error_code(&error) == json_error_out_of_memory)
			ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
		*problem = psprintf("it is not valid JSON at byte %d", error.position);
		return NULL;
	}
	*callback = (MemoryContextCallback) {.func = release, .arg = root};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return root;
}

bool
tree_is_array(const Tree *node)
{
	return json_is_array(node);
}

const Tree *
tree_member(const Tree *object, const char *key)
{
	return json_object_get(object, key);
}

int
tree_length(const Tree *array)
{
	return (int) json_array_size(array);
}

const Tree *
tree_element(const Tree *array, int index)
{
	return json_array_get(array, index);
}

bool
tree_integer(const Tree *number, int *result)
{
	double value = json_number_value(number);

	if (!json_is_number(number) || value < PG_INT32_MIN || value > PG_INT32_MAX)
		return false;
	*result = (int) value;
	return *result == value;
}

const char *
tree_string(const Tree *string)
{
	const char *text = json_string_value(string);

	return text && strlen(text) == json_string_length(string) ? text : NULL;
}
