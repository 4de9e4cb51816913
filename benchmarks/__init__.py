"""Benchmarks. Each caches its steps under work_dirs/benchmarks and resumes where it stopped."""
