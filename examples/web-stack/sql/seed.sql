INSERT INTO products (name, cents)
VALUES ('kettle', 4000), ('mug', 800), ('teapot', 2500)
ON CONFLICT (name) DO NOTHING;
