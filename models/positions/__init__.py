"""What fixes say of an animal and its herd: positions at common times, path features and group measures."""
