# The synthetic bank, unless data.path names a file.
{}
