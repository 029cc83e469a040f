install(TARGETS subgrad EXPORT subgrad-targets)
