"""Daily Oracle (Dai, Teehan and Ren, arXiv 2411.08324): forecasting questions made from the news."""
