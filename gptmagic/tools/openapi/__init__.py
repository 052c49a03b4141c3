"""OpenAPI 3 and Swagger 2 documents, in which each operation is a tool."""
