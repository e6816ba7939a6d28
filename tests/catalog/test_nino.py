import numpy as np
import pandas as pd
import pytest

import vegcube as vc

ROW = " -0.5 -0.4 -0.3 -0.2 -0.1 0.0 0.1 0.2 0.3 0.4 0.5 -99.99"


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "index.txt").write_text(text, "utf-8", newline="")
        return vc.read_nino(tmp_path / "index.txt", **options)

    return from_text


def test_real_temperatures_become_anomalies(real_data):
    path = real_data / "meteorology/nina34.data"
    table = pd.read_csv(path, sep=r"\s+", skiprows=1, nrows=79, header=None, index_col=0)
    expected = (table - table.loc[1991:2020].mean())[table > 0].stack().dropna()
    index = vc.read_nino(path)
    np.testing.assert_allclose(index, expected, atol=1e-6)
    assert index.time[0] == pd.Timestamp("1950-01")
    assert index.base_period == "1991-01-01/2020-12-31"
    assert abs(vc.read_nino(path, base="1951/1980").sel(time=slice("1951", "1980")).mean()) < 1e-6
    with pytest.raises(vc.InputError, match="don't cover the base period"):
        vc.read_nino(path, base="1901/2000")


def test_real_oni_follows_the_smoothed_monthly_index(real_data):
    oni = vc.read_nino(real_data / "meteorology/oni.ascii.txt")
    assert oni.sel(time="1950-01-01") == np.float32(-1.53)
    assert oni.idxmax("time") == pd.Timestamp("2015-12")
    monthly = (
        vc.read_nino(real_data / "meteorology/nina34.data").rolling(time=3, center=True).mean()
    )
    assert oni.to_series().corr(monthly.to_series()) > 0.95


def test_sstoi_is_read_by_position(read):
    header = "YR MON NINO1+2 ANOM NINO3 ANOM NINO4 ANOM NINO3.4 ANOM\n"
    rows = "".join(
        f"1982 {month} 24.2 -0.1 25.8 0.2 28.3 0.3 26.7 0.{month}5\n" for month in (1, 3)
    )
    np.testing.assert_allclose(read(header + rows), [0.15, np.nan, 0.35])


def test_a_csv_of_dates_and_values(read):
    rows = "1949-12-01, -9999.000\n1950-01-01, -1.620\n1950-02-01, -1.320\n"
    index = read(f"Date, Nino Anom 3.4 Index missing value -99.99\n{rows}")
    np.testing.assert_allclose(index.sel(time=["1950-01-01", "1950-02-01"]), [-1.62, -1.32])
    assert index.size == 2


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
def test_anomalies_are_kept_however_they_were_saved(read, separator):
    text = f"\ufeff2000 2001\r\n2000{ROW}\r\n\r\n2001{ROW}\r\n-99.99\r\n2003 revised by NOAA"
    index = read(text.replace(" ", separator))
    assert index.size == 23
    np.testing.assert_allclose(index[10:13], [0.5, np.nan, -0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no monthly values"),
        ("<html>Not found</html>", "no monthly values"),
        (f"2000{ROW}\n2001 0.1 0.2 0.3", "Line 2"),
        (f"2000 2001\n2000 0.1 0.2 0.3\n2001{ROW}", "Line 2"),
        (f"2000{ROW}\n2001 1 0.2 0.3 0.1 0.2 0.3 0.1 0.2 0.3", "Line 2"),
        (f"2000{ROW.replace('.', ',')}", "Line 1"),
        ("DJF. 1950 24.72 -1.53\nJFM 1950 25.17 -1.34", "Line 1"),
        (f"2000{ROW}\n2000{ROW}", "repeats 2000-01"),
        (f"2000{ROW.replace('0.4', '14')}", "has 14 for 2000-10"),
    ],
)
def test_other_text_is_refused(read, text, message):
    with pytest.raises(vc.InputError, match=message):
        read(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(vc.InputError, match="check the path"):
        vc.read_nino(tmp_path / "absent.txt")
