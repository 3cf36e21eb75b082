from tools.generate import files

for path, text in files.up_to_date().items():
    if text != path.read_text():
        path.write_text(text)
        print(f"wrote {path.relative_to(files.ROOT)}")
