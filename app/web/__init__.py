"""What people look at: pictures, the model report and the console."""
