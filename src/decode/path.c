/*
 * Paths, read by PostgreSQL's jsonpath parser and allowed only what names exactly one member.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonpath.h"

#include "decode/path.h"
#include "decode/reject.h"
#include "decode/text.h"

typedef struct PathOption
{
	const char *name;
	const char *text;
	bool ends_in_each;
} PathOption;

static void __attribute__((noreturn))
refuse(const PathOption *option)
{
	ereport(
		ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
		errmsg("invalid value for option \"%s\": \"%s\"", option->name, option->text),
		option->ends_in_each
			? errhint(
				  "Write the keys and indexes that lead to an array, and then [*], as in '$.records[*]'.")
			: errhint("Write keys and indexes only, as in '$.a.b[0].\"odd key\"'."));
}

static void
parse_error_context(void *arg)
{
	const PathOption *option = arg;

	errcontext("option \"%s\" with value \"%s\"", option->name, option->text);
}

static JsonPath *
parse(PathOption *option)
{
	ErrorContextCallback context = {error_context_stack, parse_error_context, option};
	Datum parsed;

	if (option->text[strspn(option->text, " \t\r\n")] != '$')
		refuse(option);
	error_context_stack = &context;
	parsed = DirectFunctionCall1(jsonpath_in, CStringGetDatum(option->text));
	error_context_stack = context.previous;
	return DatumGetJsonPathP(parsed);
}

static bool
is_root_variable(JsonPathItem *item)
{
	return item->type == jpiVariable && strcmp(jspGetString(item, NULL), "root") == 0;
}

static int
index_of(const PathOption *option, JsonPathItem *item)
{
	JsonPathItem from;
	JsonPathItem to;
	char *digits;

	if (item->content.array.nelems != 1 || jspGetArraySubscript(item, &from, &to, 0) ||
		from.type != jpiNumeric || jspHasNext(&from))
		refuse(option);
	digits = numeric_normalize(jspGetNumeric(&from));
	if (strlen(digits) > 9 || digits[strspn(digits, "0123456789")] != '\0')
		refuse(option);
	return pg_strtoint32(digits);
}

static Member *
add_key(Member *parent, const char *name)
{
	return member_add_key(parent, text_to_utf8(name, strlen(name)));
}

Path
path_compile(const char *option_name, const char *text, Member *here, Member *whole,
			 bool ends_in_each)
{
	PathOption option = {option_name, text, ends_in_each};
	JsonPathItem item;
	JsonPathItem next;
	Path path = {0};

	jspInit(&item, parse(&option));
	if (item.type != jpiRoot && !is_root_variable(&item))
		refuse(&option);
	path.root = item.type == jpiRoot ? here : whole;

	/* Every step takes two characters at least. */
	path.steps = palloc(strlen(text) / 2 * sizeof(Member *));
	while (jspGetNext(&item, &next))
	{
		Member *step;

		item = next;
		if (item.type == jpiAnyArray && ends_in_each && !jspHasNext(&item))
			return path;
		if (item.type == jpiKey)
			step = add_key(path_end(&path), jspGetString(&item, NULL));
		else if (item.type == jpiIndexArray)
			step = member_add_index(path_end(&path), index_of(&option, &item));
		else
			refuse(&option);
		path.steps[path.length++] = step;
	}
	if (ends_in_each)
		refuse(&option);
	return path;
}

Path
path_of_key(Member *root, const char *name)
{
	Path path = {root, palloc(sizeof(Member *)), 1};

	path.steps[0] = add_key(root, name);
	return path;
}

void
path_reject_obstacle(const Member *step)
{
	const char *problem = step->index < 0
							  ? psprintf("is not an object, so it has no key \"%s\"",
										 reject_show_bytes(step->name.data, step->name.len))
							  : psprintf("is not an array, so it has no element %d", step->index);

	reject_value(&step->parent->value, ERRCODE_DATA_EXCEPTION, problem,
				 "Correct the path, or read the whole member into a jsonb column.");
}
