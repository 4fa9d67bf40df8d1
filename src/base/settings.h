/*
 * The server settings.
 */
#ifndef EVENT_INGEST_SETTINGS_H
#define EVENT_INGEST_SETTINGS_H

extern bool setting_enabled;
extern bool setting_skip_bad_events;

extern void settings_define(void);

/* Sets any of the server's settings until the innermost GUC nesting level or transaction ends. */
extern void settings_override(const char *name, const char *value);

#endif
